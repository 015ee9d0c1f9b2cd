"""A stream's outer shape: a header, five entropy-coded parts, padding and a checksum."""

import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from driftline import check_range
from driftline.tpc.compression.entropy import Bytes
from driftline.tpc.compression.faults import COLUMN, damaged, refusal
from driftline.tpc.compression.records import BYTE, FIELDS, MAX_TIME, Extent
from driftline.tpc.compression.settings import ALL_BITS
from driftline.tpc.compression.symbols import ESCAPE_BYTES, FOLLOWER_PLANES, HEAD_PLANES
from driftline.tpc.events import MAX_EVENTS

MAGIC, VERSION = b"DLTC", 1
OPTIONAL_COLUMNS = ("sigma_pad", "sigma_time", "flags", "event")
MAX_CLUSTERS = 200_000_000  # so that the escapes of all fields can be counted in 31 bits
EVENT_BYTES, ROW_BYTES = 8, 6

PREAMBLE = struct.Struct("<4sHQ")  # the magic, the version and the whole length; the same in every version
HEADER = struct.Struct("<3H2i2B B4I 5Q")  # the extent, the rest of `Header`, and the parts' lengths
CHECKSUM = struct.Struct("<I")
FIRST_PART = PREAMBLE.size + HEADER.size
N_PARTS = 5


class Header(NamedTuple):
    extent: Extent
    columns: int
    """A bit for each of the optional columns that the clusters have."""
    n_heads: int
    n_followers: int
    head_escapes: int
    follower_escapes: int

    @property
    def n_clusters(self) -> int:
        return self.n_heads + self.n_followers

    def has(self, column: str) -> bool:
        return column not in OPTIONAL_COLUMNS or bool(self.columns >> OPTIONAL_COLUMNS.index(column) & 1)

    def part_sizes(self) -> tuple[int, ...]:
        """Decoded: the event numbers and the rows; then the planes and escapes of the heads, and of the followers."""
        return (
            EVENT_BYTES * self.extent.n_events + ROW_BYTES * self.extent.n_rows,
            len(HEAD_PLANES) * self.n_heads,
            ESCAPE_BYTES * self.head_escapes,
            len(FOLLOWER_PLANES) * self.n_followers,
            ESCAPE_BYTES * self.follower_escapes,
        )


def seal(header: Header, parts: Sequence[bytes]) -> Bytes:
    """A stream has a byte for each cluster at least, so that a small one cannot ask for much memory."""
    used = FIRST_PART + sum(map(len, parts)) + CHECKSUM.size
    padding = bytes(max(header.n_clusters - used, 0))
    preamble = PREAMBLE.pack(MAGIC, VERSION, used + len(padding))
    described = HEADER.pack(*header.extent, *header[1:], *map(len, parts))
    body = b"".join([preamble, described, *parts, padding])
    return np.frombuffer(body + CHECKSUM.pack(zlib_ng.crc32(body)), np.uint8)


def unseal(stream: Bytes) -> tuple[Header, list[Bytes]]:
    """The header, which can be trusted for sizes, and the parts as they are stored."""
    _check_intact(stream)
    values, n_extent = HEADER.unpack_from(stream.data, PREAMBLE.size), len(Extent._fields)
    header = Header(Extent(*values[:n_extent]), *values[n_extent:-N_PARTS])
    ends = list(accumulate(values[-N_PARTS:], initial=FIRST_PART))
    extent = header.extent
    for name, value, low, high in (
        ("number of events", extent.n_events, 1, MAX_EVENTS if header.has("event") else 1),
        ("number of sectors", extent.n_sectors, 1, BYTE + 1),
        ("number of rows", extent.n_rows, 1, BYTE + 1),
        ("first time", extent.first_time, -MAX_TIME, MAX_TIME),
        ("last time", extent.last_time, extent.first_time, MAX_TIME),
        ("charge_bits", extent.charge_bits, 1, ALL_BITS),
        ("width_bits", extent.width_bits, 1, ALL_BITS),
        ("set of columns", header.columns, 0, (1 << len(OPTIONAL_COLUMNS)) - 1),
        ("number of clusters", header.n_clusters, 0, min(len(stream), MAX_CLUSTERS)),
        ("number of heads' large values", header.head_escapes, 0, (FIELDS + 1) * header.n_heads),
        ("number of followers' large values", header.follower_escapes, 0, FIELDS * header.n_followers),
        ("end of the parts", ends[-1], FIRST_PART, len(stream) - CHECKSUM.size),
    ):
        if not low <= value <= high:
            raise damaged(f"its header gives {value} as the {name}, which must lie in {low} to {high}")
    return header, [stream[start:stop] for start, stop in pairwise(ends)]


def check_stream(column: NDArray[Any]) -> None:
    """Refuse what can be refused without decoding."""
    check_range(COLUMN, column, 0, BYTE)
    unseal(np.ascontiguousarray(column, np.uint8))


def _check_intact(stream: Bytes) -> None:
    if not MAGIC.startswith(stream[: len(MAGIC)].tobytes()):
        raise refusal("is no stream of compressed clusters; send the column of a result as it came")
    if len(stream) < FIRST_PART + CHECKSUM.size:
        raise damaged(f"it is cut short, at {len(stream)} bytes")
    _, version, length = PREAMBLE.unpack_from(stream.data)
    if version != VERSION:
        raise refusal(f"has format version {version}, but this release reads version {VERSION}")
    if length != len(stream):
        raise damaged(f"it has {len(stream)} bytes, but was written with {length}")
    if CHECKSUM.pack(zlib_ng.crc32(stream[: -CHECKSUM.size].data)) != stream[-CHECKSUM.size :].tobytes():
        raise damaged("its checksum is wrong")
