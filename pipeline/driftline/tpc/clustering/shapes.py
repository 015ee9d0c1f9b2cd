"""A peak's charge, centroid and widths, from the levels that it was given in its window."""

from typing import NamedTuple

import numpy as np

from driftline import F32, I32, I64, LANES, f32, lane_of, local_array
from driftline.tpc.clustering.cuts import ClusteringCuts
from driftline.tpc.clustering.window import CENTRE, N_BINS, PAD_REACH, STRIDE, TIME_REACH
from driftline.tpc.clustering.words import COUNTS_PER_LEVEL, LEVELS_PER_COUNT

# The fields of a shape. Centroids count from the peak's cell.
CHARGE, PAD, TIME, PAD_VARIANCE, TIME_VARIANCE, HEIGHT = range(6)
SHAPE_FIELDS = 6
# The sums that make it: moments of the levels, and of their parts above the threshold.
LEVEL, LEVEL_PAD, LEVEL_PAD2, LEVEL_TIME, LEVEL_TIME2, TOP, TOP_PAD, TOP_TIME = range(8)
SUM_FIELDS = 8
TINY = 1e-6
MIN_VARIANCE = 0.3  # assumed of a cloud, as the threshold makes a faint one look narrower than it is


class Shapes(NamedTuple):
    word: I64
    """The peak's digit."""
    fields: F32
    """[peak][field]"""
    flags: I32
    is_kept: I32
    is_crowded: I32
    """Whether the window of a kept peak holds charge that is not on its hill."""


def field_of(shapes: Shapes, peak: int, field: int) -> float:
    value: float = shapes.fields[peak * SHAPE_FIELDS + field]
    return value


def add_row(sums: F32, levels: F32, time: int, cuts: ClusteringCuts) -> None:
    """A digit that just passes the threshold would tug at the centroid with all its charge, so only tops count."""
    threshold = min(cuts.zero_suppression * LEVELS_PER_COUNT, 0.5 * levels[CENTRE])
    total = first = second = top_total = top_first = 0.0
    for pad in range(-PAD_REACH, PAD_REACH + 1):
        level = levels[CENTRE + time * STRIDE + pad]
        top = max(level - threshold, 0.0)
        total, first, second = total + level, first + level * f32(pad), second + level * f32(pad * pad)
        top_total, top_first = top_total + top, top_first + top * f32(pad)
    sums[LEVEL] += total
    sums[LEVEL_PAD] += first
    sums[LEVEL_PAD2] += second
    sums[LEVEL_TIME] += total * f32(time)
    sums[LEVEL_TIME2] += total * f32(time * time)
    sums[TOP] += top_total
    sums[TOP_PAD] += top_first
    sums[TOP_TIME] += top_total * f32(time)


def finish_shape(shape: F32, sums: F32, levels: F32) -> None:
    per_level, per_top = 1.0 / max(sums[LEVEL], TINY), 1.0 / max(sums[TOP], TINY)
    pad, time = sums[LEVEL_PAD] * per_level, sums[LEVEL_TIME] * per_level
    shape[CHARGE], shape[HEIGHT] = sums[LEVEL] * COUNTS_PER_LEVEL, levels[CENTRE] * COUNTS_PER_LEVEL
    shape[PAD], shape[TIME] = sums[TOP_PAD] * per_top, sums[TOP_TIME] * per_top
    shape[PAD_VARIANCE] = max(sums[LEVEL_PAD2] * per_level - pad * pad, 0.0)
    shape[TIME_VARIANCE] = max(sums[LEVEL_TIME2] * per_level - time * time, 0.0)


def measure_shapes(shapes: F32, in_use: int, levels: F32, cuts: ClusteringCuts) -> None:
    """The shapes of a group's windows of levels. LLVM would unroll a short loop over all lanes, not vectorise it."""
    sums = local_array(SUM_FIELDS * LANES, np.float32)
    for field in range(SUM_FIELDS * LANES):
        sums[field] = 0.0
    for row in range(N_BINS):
        for lane in range(min(in_use, LANES)):
            add_row(lane_of(sums, lane), lane_of(levels, lane), row - TIME_REACH, cuts)
    for lane in range(min(in_use, LANES)):
        finish_shape(lane_of(shapes, lane), lane_of(sums, lane), lane_of(levels, lane))


def store_shapes(fields: F32, first: int, in_use: int, shapes: F32) -> None:
    for lane in range(in_use):
        for field in range(SHAPE_FIELDS):
            fields[(first + lane) * SHAPE_FIELDS + field] = shapes[field * LANES + lane]
