"""Overlapping clusters divide each digit in proportion to what their shapes lead one to expect there."""

import math

import numpy as np

from driftline import F32, I32, LANES, Run, f32, grouped_kernel, kernel, lane_of, local_array, prefetch
from driftline.tpc.clustering.cuts import ClusteringCuts
from driftline.tpc.clustering.lines import Lines
from driftline.tpc.clustering.peaks import Peaks
from driftline.tpc.clustering.rivals import RIVALS, Overlaps, centroid_from, find_overlaps
from driftline.tpc.clustering.shapes import (
    CHARGE,
    MIN_VARIANCE,
    PAD,
    PAD_VARIANCE,
    SHAPE_FIELDS,
    TIME,
    TIME_VARIANCE,
    Shapes,
    field_of,
    measure_shapes,
    store_shapes,
)
from driftline.tpc.clustering.window import N_BINS, N_PADS, PAD_REACH, STRIDE, TIME_REACH, WINDOW_CELLS, fill_window
from driftline.tpc.layout import Layout

CLOUDS = 1 + RIVALS
ROUNDS = 2  # of learning the rivals' shapes
REFITS = 2  # of a cluster's own shape, in each round
STRAY = 0.08  # the charge expected in any cell from elsewhere, so that a cluster claims nothing far from it
USUAL_WALK, WORDS_IN_CACHE_LINE = 32, 8


def bell(distance: float, inverse_variance: float) -> float:
    """A Gaussian with somewhat longer tails, as real clusters have. Unlike `exp`, it vectorises."""
    root = 1.0 / (1.0 + distance * distance * inverse_variance * (1.0 / 32.0))
    root *= root
    root *= root
    root *= root
    return root * root


def load_cloud(clouds: F32, cloud: int, peak: int, other: int, shapes: Shapes) -> None:
    """The shape of `other` in the window of `peak`."""
    first = cloud * SHAPE_FIELDS
    clouds[first + CHARGE] = field_of(shapes, other, CHARGE) if cloud == 0 or other != peak else 0.0
    clouds[first + PAD], clouds[first + TIME] = centroid_from(peak, other, shapes)
    clouds[first + PAD_VARIANCE] = field_of(shapes, other, PAD_VARIANCE)
    clouds[first + TIME_VARIANCE] = field_of(shapes, other, TIME_VARIANCE)


def draw_profiles(clouds: F32, cloud: int, along_pad: F32, along_time: F32) -> None:
    """A cloud's expected charge in a cell is the product of its two profiles."""
    first = cloud * SHAPE_FIELDS
    pad_weight = 1.0 / max(clouds[first + PAD_VARIANCE], MIN_VARIANCE)
    time_weight = 1.0 / max(clouds[first + TIME_VARIANCE], MIN_VARIANCE)
    height = clouds[first + CHARGE] * math.sqrt(pad_weight * time_weight) / (2.0 * math.pi)
    for column in range(N_PADS):
        along_pad[cloud * N_PADS + column] = bell(f32(column - PAD_REACH) - clouds[first + PAD], pad_weight)
    for row in range(N_BINS):
        along_time[cloud * N_BINS + row] = height * bell(f32(row - TIME_REACH) - clouds[first + TIME], time_weight)


def take_share(levels: F32, window: I32, along_pad: F32, along_time: F32, row: int) -> None:
    own, first, second = along_time[row], along_time[N_BINS + row], along_time[2 * N_BINS + row]
    for column in range(N_PADS):
        expected = own * along_pad[column]
        others = first * along_pad[N_PADS + column] + second * along_pad[2 * N_PADS + column] + STRAY
        levels[row * STRIDE + column] = abs(f32(window[row * STRIDE + column])) * expected / (expected + others)


@grouped_kernel
def share_charge(
    first: int,
    overlaps: Overlaps,
    peaks: Peaks,
    lines: Lines,
    layout: Layout,
    cuts: ClusteringCuts,
    shapes: Shapes,
    shared: F32,
) -> None:
    windows, levels = local_array(WINDOW_CELLS * LANES, np.int32), local_array(WINDOW_CELLS * LANES, np.float32)
    clouds = local_array(CLOUDS * SHAPE_FIELDS * LANES, np.float32)
    pads, times = local_array(CLOUDS * N_PADS * LANES, np.float32), local_array(CLOUDS * N_BINS * LANES, np.float32)
    in_use = min(LANES, len(overlaps.items) - first)
    for lane in range(in_use):
        digit = peaks.digit[overlaps.crowded[overlaps.items[first + lane]]]
        for offset in range(-USUAL_WALK, USUAL_WALK + 1, WORDS_IN_CACHE_LINE):
            prefetch(lines.words, digit + offset)
    for cell in range(WINDOW_CELLS * LANES):
        windows[cell] = 0
    for lane in range(in_use):
        item = overlaps.items[first + lane]
        peak = overlaps.crowded[item]
        fill_window(lane_of(windows, lane), peak, peaks, lines, layout, cuts)
        for cloud in range(CLOUDS):
            other = overlaps.rivals[RIVALS * item + cloud - 1] if cloud > 0 else peak
            load_cloud(lane_of(clouds, lane), cloud, peak, other, shapes)
    for cloud in range(1, CLOUDS):
        for lane in range(in_use):
            draw_profiles(lane_of(clouds, lane), cloud, lane_of(pads, lane), lane_of(times, lane))
    for _ in range(REFITS):
        for lane in range(in_use):
            draw_profiles(lane_of(clouds, lane), 0, lane_of(pads, lane), lane_of(times, lane))
        for row in range(N_BINS):
            for lane in range(in_use):
                take_share(
                    lane_of(levels, lane), lane_of(windows, lane), lane_of(pads, lane), lane_of(times, lane), row
                )
        measure_shapes(clouds, in_use, levels, cuts)
    store_shapes(shared, first, in_use, clouds)


@kernel
def adopt_shapes(overlap: int, overlaps: Overlaps, shared: F32, shapes: Shapes) -> None:
    peak = overlaps.crowded[overlaps.items[overlap]]
    for field in range(SHAPE_FIELDS):
        shapes.fields[peak * SHAPE_FIELDS + field] = shared[overlap * SHAPE_FIELDS + field]


async def share_overlaps(
    run: Run, peaks: Peaks, lines: Lines, layout: Layout, cuts: ClusteringCuts, shapes: Shapes
) -> None:
    """Replace the shapes of the peaks that overlap."""
    with run.scratch():
        overlaps = await find_overlaps(run, peaks, shapes)
        shared = run.empty(len(overlaps.items) * SHAPE_FIELDS, np.float32)
        for _ in range(ROUNDS):
            run.launch(share_charge, len(overlaps.items), overlaps, peaks, lines, layout, cuts, shapes, shared)
            run.launch(adopt_shapes, len(overlaps.items), overlaps, shared, shapes)
