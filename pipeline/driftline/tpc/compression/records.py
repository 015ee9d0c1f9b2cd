"""Clusters as records of integers, which is all that the rest of compression sees of them."""

from typing import NamedTuple

import numpy as np

from driftline import F32, I32, Run, atomic_max, clamp, f32, kernel, local_array, prefetch
from driftline.errors import FrameError
from driftline.tpc.compression.codes import code_of, value_of
from driftline.tpc.compression.settings import Compression
from driftline.tpc.events import Events, event_rank
from driftline.tpc.tables import Clusters

# A record's fields, in the order by which clusters are sorted. Charges and widths are held as codes.
LINE, TIME, PAD, QTOT, QMAX, SIGMA_PAD, SIGMA_TIME, FLAGS = range(8)
FIELDS = 8
SECTOR_SHIFT, EVENT_SHIFT, BYTE = 8, 16, 255  # a line holds the row, the sector, and the event's rank

POSITION_STEPS, WIDTH_STEPS = 64.0, 32.0  # to a pad or time bin
# The format's range, in those steps. The powers of two survive any rounding.
MAX_TIME, MAX_CHARGE, MAX_WIDTH = 1 << 25, 1 << 24, 1 << 14
MIN_PAD, MAX_PAD = -32, (1 << 20) - 33
RANGES = {
    TIME: ("time", -MAX_TIME / POSITION_STEPS, MAX_TIME / POSITION_STEPS),
    PAD: ("pad", MIN_PAD / POSITION_STEPS, MAX_PAD / POSITION_STEPS),
    QTOT: ("qtot", 0, MAX_CHARGE),
    QMAX: ("qmax", 0, MAX_CHARGE),
    SIGMA_PAD: ("sigma_pad", 0, MAX_WIDTH / WIDTH_STEPS),
    SIGMA_TIME: ("sigma_time", 0, MAX_WIDTH / WIDTH_STEPS),
}
NO_FRACTION = float(1 << 23)
CHUNK = 64
AHEAD = 16  # items, between a prefetch and its use


class Extent(NamedTuple):
    """What a stream's records may hold."""

    n_events: int
    n_sectors: int
    n_rows: int
    first_time: int
    last_time: int
    charge_bits: int
    width_bits: int


def nearest_whole(value: float) -> int:
    """The even one at a tie: a float32 from 2**23 up has no fraction, so a sum that large is rounded by itself."""
    shove = 0.0 if abs(value) >= NO_FRACTION else NO_FRACTION if value > 0.0 else -NO_FRACTION
    return int(value + shove - shove)


def count_steps(first: int, column: F32, steps: float, low: int, high: int, counts: I32, field: int) -> int:
    """Fill a field's line of `counts`. Gives the last row that is out of range, counted from 1."""
    misfit, length = 0, max(min(CHUNK, len(column) - first), 0)
    for item in range(length):
        scaled = column[first + item] * steps
        inside = clamp(scaled, f32(low), f32(high))
        counts[field * CHUNK + item] = nearest_whole(inside)
        misfit = max(misfit, 0 if inside == scaled else first + item + 1)
    for item in range(length, CHUNK):
        counts[field * CHUNK + item] = 0
    return misfit


def shorten(counts: I32, field: int, bits: int) -> None:
    for item in range(field * CHUNK, (field + 1) * CHUNK):
        counts[item] = code_of(counts[item], bits)


def report(misfits: I32, field: int, misfit: int) -> None:
    if misfit > 0:
        atomic_max(misfits, field, misfit)


@kernel
def quantise_clusters(
    chunk: int, clusters: Clusters, events: Events, kept: Compression, records: I32, misfits: I32, reach: I32
) -> None:
    """Column by column, which vectorises. `reach` learns the times' distances from the ends of the format's range."""
    first, counts = chunk * CHUNK, local_array(FIELDS * CHUNK, np.int32)
    report(misfits, TIME, count_steps(first, clusters.time, POSITION_STEPS, -MAX_TIME, MAX_TIME, counts, TIME))
    report(misfits, PAD, count_steps(first, clusters.pad, POSITION_STEPS, MIN_PAD, MAX_PAD, counts, PAD))
    report(misfits, QTOT, count_steps(first, clusters.qtot, 1.0, 0, MAX_CHARGE, counts, QTOT))
    report(misfits, QMAX, count_steps(first, clusters.qmax, 1.0, 0, MAX_CHARGE, counts, QMAX))
    report(misfits, SIGMA_PAD, count_steps(first, clusters.sigma_pad, WIDTH_STEPS, 0, MAX_WIDTH, counts, SIGMA_PAD))
    report(misfits, SIGMA_TIME, count_steps(first, clusters.sigma_time, WIDTH_STEPS, 0, MAX_WIDTH, counts, SIGMA_TIME))
    for field in range(QTOT, FLAGS):
        shorten(counts, field, kept.charge_bits if field < SIGMA_PAD else kept.width_bits)

    first_time, last_time = MAX_TIME, -MAX_TIME
    for item in range(first, min(first + CHUNK, len(clusters.pad))):
        at, event = item * FIELDS, event_rank(events, clusters.event, item)
        records[at + LINE] = (event << EVENT_SHIFT) + clusters.sector[item] * (1 << SECTOR_SHIFT) + clusters.row[item]
        for field in range(TIME, FLAGS):
            records[at + field] = counts[field * CHUNK + item - first]
        records[at + FLAGS] = clusters.flags[item] if len(clusters.flags) > 0 else 0
        first_time, last_time = min(first_time, int(records[at + TIME])), max(last_time, int(records[at + TIME]))
    atomic_max(reach, 0, MAX_TIME - first_time)
    atomic_max(reach, 1, MAX_TIME + last_time)


async def quantise(run: Run, clusters: Clusters, events: Events, kept: Compression) -> tuple[I32, int, int]:
    """The records, and their first and last time. Refuses a value that the format cannot hold."""
    count = len(clusters.pad)
    records, misfits, reach = run.empty(count * FIELDS, np.int32), run.zeros(FIELDS, np.int32), run.zeros(2, np.int32)
    run.launch(quantise_clusters, -(-count // CHUNK), clusters, events, kept, records, misfits, reach)
    last_misfits, (from_end, from_start) = await run.download(misfits, reach)
    for field, (name, low, high) in RANGES.items():
        if (row := int(last_misfits[field]) - 1) >= 0:
            ((value,),) = await run.download(getattr(clusters, name).part(row, row + 1))
            message = f"clusters.{name} is {value} in row {row}, but a compressed stream holds {low:.9g} to {high:.9g}"
            raise FrameError(message, column=f"clusters.{name}", row=row)
    return (records, MAX_TIME - int(from_end), int(from_start) - MAX_TIME) if count else (records, 0, 0)


def fetch_ahead(records: I32, order: I32, position: int) -> None:
    prefetch(records, order[min(position + AHEAD, len(order) - 1)] * FIELDS)


@kernel
def restore_clusters(item: int, records: I32, order: I32, extent: Extent, events: Events, out: Clusters) -> None:
    fetch_ahead(records, order, item)
    at = order[item] * FIELDS
    line = records[at + LINE]
    out.sector[item], out.row[item] = line >> SECTOR_SHIFT & BYTE, line & BYTE
    out.time[item] = f32(records[at + TIME]) * (1.0 / POSITION_STEPS)
    out.pad[item] = f32(records[at + PAD]) * (1.0 / POSITION_STEPS)
    out.qtot[item] = f32(value_of(records[at + QTOT], extent.charge_bits))
    out.qmax[item] = f32(value_of(records[at + QMAX], extent.charge_bits))
    if len(out.sigma_pad) > 0:
        out.sigma_pad[item] = f32(value_of(records[at + SIGMA_PAD], extent.width_bits)) * (1.0 / WIDTH_STEPS)
    if len(out.sigma_time) > 0:
        out.sigma_time[item] = f32(value_of(records[at + SIGMA_TIME], extent.width_bits)) * (1.0 / WIDTH_STEPS)
    if len(out.flags) > 0:
        out.flags[item] = records[at + FLAGS]
    if len(out.event) > 0:
        out.event[item] = events.numbers[line >> EVENT_SHIFT]
