"""Which peaks overlap."""

from typing import NamedTuple

import numpy as np

from driftline import I32, Run, compact, f32, kernel
from driftline.tpc.clustering.peaks import Peaks
from driftline.tpc.clustering.shapes import MIN_VARIANCE, PAD, PAD_VARIANCE, TIME, TIME_VARIANCE, Shapes, field_of
from driftline.tpc.clustering.tables import ClusterFlag
from driftline.tpc.clustering.words import pad_of, stamp_of

RIVALS = 2
REACH = 5  # pads or bins between two peaks that may overlap
OVERLAP = 12.0  # the squared distance of their centroids below which they do, in units of their joint variance


class Overlaps(NamedTuple):
    crowded: I32
    """Peaks with another's charge in their window."""
    rivals: I32
    """[crowded peak][rival], the nearest first. A peak's own index stands for none."""
    items: I32
    """The places in `crowded` of those that have a rival."""


def centroid_from(peak: int, other: int, shapes: Shapes) -> tuple[float, float]:
    """The centroid of `other`, in pads and bins from the cell of `peak`."""
    pads = pad_of(shapes.word[other]) - pad_of(shapes.word[peak])
    bins = stamp_of(shapes.word[other]) - stamp_of(shapes.word[peak])
    return f32(pads) + field_of(shapes, other, PAD), f32(bins) + field_of(shapes, other, TIME)


def joint_variance(peak: int, other: int, shapes: Shapes, field: int) -> float:
    return max(field_of(shapes, peak, field), MIN_VARIANCE) + max(field_of(shapes, other, field), MIN_VARIANCE)


def separation(peak: int, other: int, shapes: Shapes) -> tuple[float, float]:
    pads, bins = centroid_from(peak, other, shapes)
    pads, bins = pads - field_of(shapes, peak, PAD), bins - field_of(shapes, peak, TIME)
    along_pad = pads * pads / joint_variance(peak, other, shapes, PAD_VARIANCE)
    return along_pad, bins * bins / joint_variance(peak, other, shapes, TIME_VARIANCE)


@kernel
def find_rivals(item: int, crowded: I32, peaks: Peaks, shapes: Shapes, rivals: I32, has_rival: I32) -> None:
    peak = crowded[item]
    word, line = shapes.word[peak], peaks.line[peak]
    best, second, best_distance, second_distance = peak, peak, OVERLAP, OVERLAP
    for direction in range(-1, 2, 2):
        other = peak + direction
        while 0 <= other < len(peaks.line) and peaks.line[other] == line:
            if abs(stamp_of(shapes.word[other]) - stamp_of(word)) > REACH:
                break
            if abs(pad_of(shapes.word[other]) - pad_of(word)) <= REACH and shapes.is_kept[other] != 0:
                along_pad, along_time = separation(peak, other, shapes)
                distance = along_pad + along_time
                if distance < best_distance:
                    second, second_distance, best, best_distance = best, best_distance, other, distance
                elif distance < second_distance:
                    second, second_distance = other, distance
            other += direction
    rivals[RIVALS * item], rivals[RIVALS * item + 1], has_rival[item] = best, second, int(best != peak)
    if best != peak:
        along_pad, along_time = separation(peak, best, shapes)
        shapes.flags[peak] |= ClusterFlag.SPLIT_IN_PAD if along_pad > along_time else ClusterFlag.SPLIT_IN_TIME


async def _flagged(run: Run, flags: I32) -> I32:
    listed, number = compact(run, flags)
    return listed.part(0, await run.count(number))


async def find_overlaps(run: Run, peaks: Peaks, shapes: Shapes) -> Overlaps:
    crowded = await _flagged(run, shapes.is_crowded)
    rivals, has_rival = run.empty(RIVALS * len(crowded), np.int32), run.empty(len(crowded), np.int32)
    run.launch(find_rivals, len(crowded), crowded, peaks, shapes, rivals, has_rival)
    return Overlaps(crowded, rivals, await _flagged(run, has_rival))
