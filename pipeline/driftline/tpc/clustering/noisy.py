"""Pads that fire all the time. Each stretch of time is judged alone, since noise comes and goes."""

import numpy as np

from driftline import I64, local_array
from driftline.tpc.clustering.cuts import ClusteringCuts
from driftline.tpc.clustering.lines import Lines
from driftline.tpc.clustering.words import MAX_PADS, UNKNOWN, bare, pad_of, stamp_of

ABOVE_MEAN = 2  # so that a crowded row is not taken for a noisy one


def end_of_stretch(lines: Lines, first: int, stop: int) -> int:
    stamp, period = stamp_of(lines.words[first]), 1 << lines.event_shift
    time = stamp & (period - 1)
    next_stamp = stamp - time + min((time // lines.stretch + 1) * lines.stretch, period)
    low, high = first + 1, stop
    while low < high:
        middle = (low + high) >> 1
        is_within = stamp_of(lines.words[middle]) < next_stamp
        low, high = (middle + 1 if is_within else low), (high if is_within else middle)
    return low


def silence_in_stretch(words: I64, first: int, end: int, n_pads: int, cuts: ClusteringCuts) -> None:
    counts = local_array(MAX_PADS, np.int32)
    for pad in range(n_pads):
        counts[pad] = 0
    for index in range(first, end):
        counts[pad_of(words[index])] += 1
    limit, n_noisy = max(cuts.noisy_bins, ABOVE_MEAN * (end - first) // n_pads), 0
    for pad in range(n_pads):
        n_noisy += int(counts[pad] >= limit)
    if n_noisy > 0:
        for index in range(first, end):
            if counts[pad_of(words[index])] >= limit:
                words[index] = bare(words[index]) | UNKNOWN


def silence_noisy_pads(lines: Lines, start: int, stop: int, n_pads: int, cuts: ClusteringCuts) -> None:
    """Make the charge of a noisy pad's digits unknown, in a line's sorted words."""
    first = start
    while first + cuts.noisy_bins <= stop:
        end = end_of_stretch(lines, first, stop)
        if end - first >= cuts.noisy_bins:
            silence_in_stretch(lines.words, first, end, n_pads, cuts)
        first = end
