"""Looking up hits near a prediction."""

import numpy as np

from driftline import F32, LANES, f32, float_bits, prefetch
from driftline.tpc.hits.grid import OFFSET_UNIT, Hits, cell_of, drift_of, y_of

NO_HIT = -1
NONE_PASSED = 0x7F000000  # above the bits of any chi² that passes a gate
SHORT_RANGE = 24  # hits that are quicker to test than to bisect
MAX_RANGE = 256  # bounds the time spent in a row that is full of noise; central Pb-Pb has under ten in a window


def first_beyond(records: F32, fields: int, start: int, stop: int, value: float) -> int:
    """Bisect records that rise in their last field."""
    while start < stop:
        middle = (start + stop) >> 1
        if records[fields * middle + fields - 1] < value:
            start = middle + 1
        else:
            stop = middle
    return start


def hits_near(hits: Hits, line: int, drift: float, reach: float) -> tuple[int, int]:
    """A range of hits that holds those of the line within `reach` of `drift`."""
    start = hits.grid.cell_starts[cell_of(hits.grid, line, drift - reach)]
    stop = hits.grid.cell_starts[cell_of(hits.grid, line, drift + reach) + 1]
    if stop - start > SHORT_RANGE:
        start = first_beyond(hits.position, 2, start, stop, drift - reach)
        stop = first_beyond(hits.position, 2, start, stop, drift + reach)
        start += max(0, stop - start - MAX_RANGE) >> 1
        stop = min(stop, start + MAX_RANGE)
    return start, stop


def prefetch_hits(hits: Hits, start: int) -> None:
    for part in range(3):
        prefetch(hits.position, 2 * start + part * LANES)
    if len(hits.x_offset) > 0:
        prefetch(hits.x_offset, start)


def hits_on_ray(hits: Hits, line: int, drift: float, slope_drift: float, reach: float) -> tuple[int, int]:
    """As `hits_near`, for a ray that meets the row at `drift`, and so meets hits off the row elsewhere."""
    if len(hits.max_x_offset) > 0:
        reach += abs(slope_drift) * OFFSET_UNIT * f32(hits.max_x_offset[0] + 1)
    return hits_near(hits, line, drift, reach)


def offsets_from(
    hits: Hits, hit: int, y: float, drift: float, slope_y: float, slope_drift: float
) -> tuple[float, float]:
    """How far a hit lies from a ray that meets its row at (y, drift)."""
    off_y, off_drift = y_of(hits, hit) - y, drift_of(hits, hit) - drift
    if len(hits.x_offset) == 0:
        return off_y, off_drift
    return off_y - slope_y * hits.x_offset[hit], off_drift - slope_drift * hits.x_offset[hit]


def nearest_hit(
    hits: Hits,
    start: int,
    stop: int,
    y: float,
    drift: float,
    slope_y: float,
    slope_drift: float,
    weight_y: float,
    weight_z: float,
    gate: float,
) -> int:
    """The hit of least chi² from the ray, or NO_HIT if none passes the gate.

    A window holds a few hits. Testing a whole vector of them costs less than the branch that would guess their number.
    A key is a chi² with the hit's place in its lowest bits. It has 32, since AVX2 has no minimum of 64-bit integers.
    """
    least, count = np.int32(NONE_PASSED), np.int32(stop - start)
    for first in range(0, stop - start, LANES):
        for lane in range(LANES):
            place = np.int32(first + lane)
            off_y, off_z = offsets_from(hits, start + first + lane, y, drift, slope_y, slope_drift)
            chi2 = off_y * off_y * weight_y + off_z * off_z * weight_z
            key = float_bits(chi2) & -MAX_RANGE | place
            least = min(least, np.int32(key if (place < count) & (chi2 < gate) else NONE_PASSED))
    return start + (int(least) & (MAX_RANGE - 1)) if least != NONE_PASSED else NO_HIT
