"""Noise suppression, and each peak's shape as if it stood alone.

A peak's hill is what can be reached from it going outward and never upward: each cell counts with the lowest level
on the best path to it. That leaves out what is not joined to the peak, and cuts a neighbour off at the valley.
"""

import numpy as np

from driftline import F32, I32, LANES, f32, grouped_kernel, lane_of, local_array
from driftline.tpc.clustering.cuts import ClusteringCuts
from driftline.tpc.clustering.lines import Lines
from driftline.tpc.clustering.peaks import Peaks
from driftline.tpc.clustering.shapes import CHARGE, SHAPE_FIELDS, Shapes, measure_shapes, store_shapes
from driftline.tpc.clustering.window import CENTRE, N_PADS, PAD_REACH, STRIDE, TIME_REACH, WINDOW_CELLS, fill_window
from driftline.tpc.clustering.words import LEVELS_PER_COUNT
from driftline.tpc.layout import Layout

SUMMIT, SADDLE, BEYOND = range(3)
"""What is noted of a hill: its height, the level of the best path to a higher digit, and the charge off the hill."""
NOTE_FIELDS = 3
MAX_GUESS = 8.0  # the most by which a cloud rises from one pad to the next


def own_part(level: float, on_hill: float) -> float:
    """Past a valley, a cloud is taken to fall as fast as its neighbour rises. A guess may lie above the peak."""
    return max(2.0 * on_hill - level, 0.0) if level >= 0.0 else min(-level, MAX_GUESS * on_hill)


def descend_side(notes: F32, front: F32, window: I32, levels: F32, time: int, side: int, inner_before: float) -> None:
    inner, saddle, beyond = front[PAD_REACH], notes[SADDLE], notes[BEYOND]
    for distance in range(PAD_REACH):
        pad = side * (distance + 1)
        cell, before = CENTRE + time * STRIDE + pad, front[PAD_REACH + pad]
        path, level = max(inner, max(before, inner_before)), f32(window[cell])
        saddle = max(saddle, path if is_higher(level, cell, notes) else -1.0)
        inner, inner_before = min(abs(level), path), before
        front[PAD_REACH + pad], levels[cell] = inner, own_part(level, inner)
        beyond += abs(level) - inner
    notes[SADDLE], notes[BEYOND] = saddle, beyond


def is_higher(level: float, cell: int, notes: F32) -> bool:
    return bool(level + (0.5 if cell > CENTRE else 0.0) > notes[SUMMIT])


def descend(notes: F32, front: F32, window: I32, levels: F32, time: int) -> None:
    """Move the front, which holds the hill's levels in one time bin, on to the next."""
    cell, path = CENTRE + time * STRIDE, front[PAD_REACH]
    level = f32(window[cell])
    notes[SADDLE] = max(notes[SADDLE], path if is_higher(level, cell, notes) else -1.0)
    notes[BEYOND] += max(level - path, 0.0)
    front[PAD_REACH] = min(abs(level), path)
    levels[cell] = own_part(level, front[PAD_REACH])
    descend_side(notes, front, window, levels, time, -1, path)
    descend_side(notes, front, window, levels, time, 1, path)


@grouped_kernel
def measure_hills(first: int, peaks: Peaks, lines: Lines, layout: Layout, cuts: ClusteringCuts, shapes: Shapes) -> None:
    windows, levels = local_array(WINDOW_CELLS * LANES, np.int32), local_array(WINDOW_CELLS * LANES, np.float32)
    notes, fronts = local_array(NOTE_FIELDS * LANES, np.float32), local_array(N_PADS * LANES, np.float32)
    in_use = min(LANES, len(peaks.digit) - first)
    for cell in range(WINDOW_CELLS * LANES):
        windows[cell] = 0
    for lane in range(in_use):
        shapes.word[first + lane] = lines.words[peaks.digit[first + lane]]
        shapes.flags[first + lane] = fill_window(lane_of(windows, lane), first + lane, peaks, lines, layout, cuts)
    for lane in range(in_use):
        own = lane_of(notes, lane)
        own[SUMMIT], own[SADDLE], own[BEYOND] = f32(windows[CENTRE * LANES + lane]), -1.0, 0.0

    for direction in range(-1, 2, 2):
        for cell in range(N_PADS * LANES):
            fronts[cell] = 0.0
        for lane in range(in_use):
            fronts[PAD_REACH * LANES + lane] = notes[SUMMIT * LANES + lane]
        for distance in range(TIME_REACH + 1):
            for lane in range(in_use):
                own, front = lane_of(notes, lane), lane_of(fronts, lane)
                descend(own, front, lane_of(windows, lane), lane_of(levels, lane), direction * distance)

    measured = local_array(SHAPE_FIELDS * LANES, np.float32)
    measure_shapes(measured, in_use, levels, cuts)
    store_shapes(shapes.fields, first, in_use, measured)
    for lane in range(in_use):
        own = lane_of(notes, lane)
        valley = own[SUMMIT] * (1.0 - cuts.min_dip_share) - cuts.min_dip * LEVELS_PER_COUNT
        charge = measured[CHARGE * LANES + lane]
        is_kept = (own[SADDLE] < max(valley, 0.0)) & (charge > cuts.min_charge)
        shapes.is_kept[first + lane] = int(is_kept)
        shapes.is_crowded[first + lane] = int(is_kept & (own[BEYOND] > cuts.min_peak * LEVELS_PER_COUNT))
