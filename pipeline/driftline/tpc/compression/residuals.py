"""Records to residuals and back. One walk serves both ways, so the two cannot predict differently."""

from typing import NamedTuple

import numpy as np

from driftline import I32, I64, kernel, local_array
from driftline.tpc.compression.codes import code_of
from driftline.tpc.compression.constants import Model
from driftline.tpc.compression.helix import HELIX_FIELDS, advance_helix, limit, start_helix, update_helix
from driftline.tpc.compression.records import (
    BYTE,
    EVENT_SHIFT,
    FIELDS,
    FLAGS,
    LINE,
    MAX_CHARGE,
    MAX_PAD,
    MAX_TIME,
    MAX_WIDTH,
    MIN_PAD,
    PAD,
    QMAX,
    QTOT,
    SIGMA_PAD,
    SIGMA_TIME,
    TIME,
    Extent,
    fetch_ahead,
)
from driftline.tpc.compression.shapes import (
    MEAN_QTOT,
    MEAN_SIGMA_PAD,
    MEAN_SIGMA_TIME,
    SHAPE_FIELDS,
    area_of,
    charge_of,
    expected_code,
    expected_qmax,
    start_shape,
    update_means,
    update_sums,
)
from driftline.tpc.compression.trails import MAX_FOLLOWERS, Trails

FOLLOWERS = FIELDS  # the one more field that a head has
BATCH = 512  # heads that are coded against each other
LOWEST, HIGHEST = -(1 << 31), (1 << 31) - 1
# Where a walk is: the record's first field, and the residual's place in its field's column, of that length.
RECORD, SLOT, COLUMN, DECODING = range(4)
CURSOR_FIELDS = 4


class Tape(NamedTuple):
    """A decoder's records lie in the stream's order. `faults` is set if it meets a value out of range."""

    records: I32
    residuals: I32
    """[field][head] or [field][follower]"""
    faults: I32


def exchange(tape: Tape, cursor: I64, field: int, expected: int, low: int, high: int, is_signed: bool) -> int:
    """Make the residual from the value, or the value from the residual; and give the value, which is in range."""
    record, slot = cursor[RECORD] + field, field * cursor[COLUMN] + cursor[SLOT]
    if cursor[DECODING] == 0:
        value = int(tape.records[record])
        miss = value - expected
        tape.residuals[slot] = (miss << 1) ^ (miss >> 63) if is_signed else miss
        return value
    residual = int(tape.residuals[slot])
    value = expected + ((residual >> 1) ^ (0 - (residual & 1)) if is_signed else residual)
    if value < low or value > high:
        tape.faults[0], value = 1, low
    tape.records[record] = value
    return value


def record_at(trails: Trails, position: int, cursor: I64) -> int:
    return FIELDS * (position if cursor[DECODING] != 0 else int(trails.order[position]))


def move_to(tape: Tape, cursor: I64, trails: Trails, position: int, slot: int) -> None:
    if cursor[DECODING] == 0:
        fetch_ahead(tape.records, trails.order, position)
    cursor[RECORD], cursor[SLOT] = record_at(trails, position, cursor), slot


def exchange_shape(tape: Tape, cursor: I64, shape: I64, extent: Extent, is_signed: bool) -> tuple[int, int, int]:
    """Everything but the place. Gives the codes of qtot and of the widths."""
    charges, widths = code_of(MAX_CHARGE, extent.charge_bits), code_of(MAX_WIDTH, extent.width_bits)
    qtot = exchange(tape, cursor, QTOT, expected_code(shape, MEAN_QTOT), 0, charges, is_signed)
    sigma_pad = exchange(tape, cursor, SIGMA_PAD, expected_code(shape, MEAN_SIGMA_PAD), 0, widths, is_signed)
    sigma_time = exchange(tape, cursor, SIGMA_TIME, expected_code(shape, MEAN_SIGMA_TIME), 0, widths, is_signed)
    charge, area = charge_of(qtot, extent), area_of(sigma_pad, sigma_time, extent)
    qmax = exchange(tape, cursor, QMAX, expected_qmax(shape, charge, area, extent), 0, charges, True)
    update_sums(shape, charge, area, qmax, extent)
    exchange(tape, cursor, FLAGS, 0, LOWEST, HIGHEST, False)
    return qtot, sigma_pad, sigma_time


def walk_heads(batch: int, tape: Tape, trails: Trails, extent: Extent, decoding: int) -> None:
    """Heads are sorted, so line and time are steps from the head before."""
    cursor, shape = local_array(CURSOR_FIELDS, np.int64), local_array(SHAPE_FIELDS, np.int64)
    cursor[COLUMN], cursor[DECODING] = len(trails.first_follower) - 1, decoding
    start_shape(shape, 0, 0, 0)
    line, time = 0, extent.first_time
    for head in range(batch * BATCH, min((batch + 1) * BATCH, cursor[COLUMN])):
        move_to(tape, cursor, trails, head, head)
        before, line = line, exchange(tape, cursor, LINE, line, 0, (extent.n_events << EVENT_SHIFT) - 1, False)
        since = time if line == before else extent.first_time
        time = exchange(tape, cursor, TIME, since, extent.first_time, extent.last_time, False)
        exchange(tape, cursor, PAD, MIN_PAD, MIN_PAD, MAX_PAD, False)
        exchange_shape(tape, cursor, shape, extent, False)


def walk_trail(trail: int, tape: Tape, trails: Trails, model: Model, extent: Extent, decoding: int) -> None:
    n_heads, first, end = len(trails.first_follower) - 1, trails.first_follower[trail], trails.first_follower[trail + 1]
    if first == end:
        return
    cursor, shape = local_array(CURSOR_FIELDS, np.int64), local_array(SHAPE_FIELDS, np.int64)
    cursor[COLUMN], cursor[DECODING] = len(tape.residuals) // FIELDS, decoding
    if first < 0 or end > cursor[COLUMN] or not 0 < end - first <= MAX_FOLLOWERS:
        tape.faults[0] = 1
        return
    head, helix = record_at(trails, trail, cursor), local_array(HELIX_FIELDS, np.int64)
    line, time, pad = int(tape.records[head + LINE]), int(tape.records[head + TIME]), int(tape.records[head + PAD])
    qtot, sigma_pad = int(tape.records[head + QTOT]), int(tape.records[head + SIGMA_PAD])
    sigma_time, heading = int(tape.records[head + SIGMA_TIME]), 1
    start_helix(helix, model, line & BYTE, pad, time)
    start_shape(shape, qtot, sigma_pad, sigma_time)
    area = area_of(sigma_pad, sigma_time, extent)
    update_sums(shape, charge_of(qtot, extent), area, int(tape.records[head + QMAX]), extent)

    for slot in range(first, end):
        move_to(tape, cursor, trails, n_heads + slot, slot)
        before = line
        line = exchange(tape, cursor, LINE, line + heading, 0, (extent.n_events << EVENT_SHIFT) - 1, True)
        if (line - before) * heading < 0:  # a looper's next leg
            heading = 0 - heading
            start_helix(helix, model, before & BYTE, pad, time)
        pad, time = advance_helix(helix, model, line & BYTE)
        time = exchange(tape, cursor, TIME, limit(time, MAX_TIME), extent.first_time, extent.last_time, True)
        pad = exchange(tape, cursor, PAD, limit(pad, MAX_PAD), MIN_PAD, MAX_PAD, True)
        update_helix(helix, model, line & BYTE, pad, time)
        qtot, sigma_pad, sigma_time = exchange_shape(tape, cursor, shape, extent, True)
        update_means(shape, model, slot - first + 1, qtot, sigma_pad, sigma_time)


@kernel
def encode_heads(batch: int, tape: Tape, trails: Trails, extent: Extent) -> None:
    walk_heads(batch, tape, trails, extent, 0)
    n_heads = len(trails.first_follower) - 1
    for head in range(batch * BATCH, min((batch + 1) * BATCH, n_heads)):
        tape.residuals[FOLLOWERS * n_heads + head] = trails.first_follower[head + 1] - trails.first_follower[head]


@kernel
def decode_heads(batch: int, tape: Tape, trails: Trails, extent: Extent) -> None:
    walk_heads(batch, tape, trails, extent, 1)


@kernel
def encode_followers(trail: int, tape: Tape, trails: Trails, model: Model, extent: Extent) -> None:
    walk_trail(trail, tape, trails, model, extent, 0)


@kernel
def decode_followers(trail: int, tape: Tape, trails: Trails, model: Model, extent: Extent) -> None:
    walk_trail(trail, tape, trails, model, extent, 1)
