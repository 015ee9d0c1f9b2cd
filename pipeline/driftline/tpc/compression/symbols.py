"""Residuals to bytes and back. A Huffman code spends a bit on a byte at least, so quiet fields share one.

A field's largest symbol is an escape: the rest of the residual follows in a list, which is stored byte by byte.
"""

from typing import NamedTuple

import numpy as np

from driftline import I32, U8, Run, kernel, scan
from driftline.tpc.compression.faults import damaged
from driftline.tpc.compression.records import BYTE, FLAGS, LINE, PAD, QMAX, QTOT, SIGMA_PAD, SIGMA_TIME, TIME
from driftline.tpc.compression.residuals import FOLLOWERS

Planes = tuple[dict[int, int], ...]
"""For each byte that a cluster gets, the bits of each field in it, from the lowest. With none, a field all escapes."""

HEAD_PLANES: Planes = (
    {LINE: 4, FOLLOWERS: 1, TIME: 0, PAD: 0, FLAGS: 3},
    {SIGMA_PAD: 8},
    {SIGMA_TIME: 8},
    {QTOT: 8},
    {QMAX: 8},
)
FOLLOWER_PLANES: Planes = (
    {LINE: 2, SIGMA_PAD: 3, SIGMA_TIME: 3},
    {TIME: 8},
    {PAD: 8},
    {QTOT: 8},
    {QMAX: 8},
    {FLAGS: 8},
)
PLANE, SHIFT, ESCAPE = range(3)
SEAT_FIELDS = 3
ESCAPE_BYTES, UNSIGNED = 4, (1 << 32) - 1
CHUNK = 1024


class Symbols(NamedTuple):
    planes: U8
    """[plane][cluster]"""
    escapes: U8
    """[byte][escape], with the escapes in order of field and cluster."""


class Seating(NamedTuple):
    seats: I32
    """[field][SEAT_FIELDS]"""
    n_fields: int
    length: int
    n_chunks: int


def _seating(run: Run, planes: Planes, count: int) -> Seating:
    seats = {}
    for plane, fields in enumerate(planes):
        shift = 0
        for field, bits in fields.items():
            seats[field] = plane, shift, (1 << bits) - 1
            shift += bits
    table = np.array([seats[field] for field in range(len(seats))])
    return Seating(run.upload(table.ravel(), np.int32), len(seats), count, -(-count // CHUNK))


def seat_of(seating: Seating, field: int) -> tuple[int, int, int]:
    """Where the field's plane starts, its shift, and its escape symbol."""
    at = field * SEAT_FIELDS
    return seating.seats[at + PLANE] * seating.length, int(seating.seats[at + SHIFT]), int(seating.seats[at + ESCAPE])


@kernel
def pack_symbols(chunk: int, residuals: I32, seating: Seating, planes: U8, n_escapes: I32) -> None:
    for field in range(seating.n_fields):
        (plane, shift, escape), escaped = seat_of(seating, field), 0
        for item in range(chunk * CHUNK, min((chunk + 1) * CHUNK, seating.length)):
            symbol = min(residuals[field * seating.length + item] & UNSIGNED, escape)
            planes[plane + item] = planes[plane + item] + (symbol << shift)
            escaped += int(symbol == escape)
        n_escapes[field * seating.n_chunks + chunk] = escaped


@kernel
def pack_escapes(chunk: int, residuals: I32, seating: Seating, first_escape: I32, escapes: U8) -> None:
    total = len(escapes) // ESCAPE_BYTES
    for field in range(seating.n_fields):
        escape, item = seat_of(seating, field)[ESCAPE], field * seating.length + chunk * CHUNK
        share = field * seating.n_chunks + chunk
        for slot in range(first_escape[share], first_escape[share + 1]):
            while residuals[item] & UNSIGNED < escape:
                item += 1
            for byte in range(ESCAPE_BYTES):
                escapes[byte * total + slot] = (residuals[item] - escape) >> (8 * byte) & BYTE
            item += 1


@kernel
def unpack_symbols(chunk: int, planes: U8, seating: Seating, residuals: I32, n_escapes: I32) -> None:
    for field in range(seating.n_fields):
        (plane, shift, escape), escaped = seat_of(seating, field), 0
        for item in range(chunk * CHUNK, min((chunk + 1) * CHUNK, seating.length)):
            symbol = int(planes[plane + item]) >> shift & escape
            residuals[field * seating.length + item] = symbol
            escaped += int(symbol == escape)
        n_escapes[field * seating.n_chunks + chunk] = escaped


@kernel
def unpack_escapes(chunk: int, escapes: U8, seating: Seating, first_escape: I32, residuals: I32) -> None:
    total = len(escapes) // ESCAPE_BYTES
    for field in range(seating.n_fields):
        escape, item = seat_of(seating, field)[ESCAPE], field * seating.length + chunk * CHUNK
        share = field * seating.n_chunks + chunk
        for slot in range(first_escape[share], first_escape[share + 1]):
            while residuals[item] != escape:
                item += 1
            residual = escape
            for byte in range(ESCAPE_BYTES):
                residual += int(escapes[byte * total + slot]) << (8 * byte)
            residuals[item] = residual
            item += 1


async def pack(run: Run, residuals: I32, planes: Planes) -> tuple[Symbols, list[int]]:
    """The symbols, and where each field's escapes start."""
    seating = _seating(run, planes, len(residuals) // sum(map(len, planes)))
    packed = run.zeros(len(planes) * seating.length, np.uint8)
    n_escapes = run.empty(seating.n_fields * seating.n_chunks, np.int32)
    run.launch(pack_symbols, seating.n_chunks, residuals, seating, packed, n_escapes)
    first_escape = scan(run, n_escapes)
    (starts,) = await run.download(first_escape)
    escapes = run.empty(ESCAPE_BYTES * int(starts[-1]), np.uint8)
    run.launch(pack_escapes, seating.n_chunks, residuals, seating, first_escape, escapes)
    return Symbols(packed, escapes), starts[:: max(seating.n_chunks, 1)].tolist()


async def unpack(run: Run, symbols: Symbols, planes: Planes) -> I32:
    seating = _seating(run, planes, len(symbols.planes) // len(planes))
    residuals = run.empty(seating.n_fields * seating.length, np.int32)
    n_escapes = run.empty(seating.n_fields * seating.n_chunks, np.int32)
    run.launch(unpack_symbols, seating.n_chunks, symbols.planes, seating, residuals, n_escapes)
    first_escape = scan(run, n_escapes)
    if ESCAPE_BYTES * await run.count(first_escape) != len(symbols.escapes):
        raise damaged("its symbols do not match its list of large values")
    run.launch(unpack_escapes, seating.n_chunks, symbols.escapes, seating, first_escape, residuals)
    run.release(*symbols)
    return residuals
