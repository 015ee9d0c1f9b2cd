"""Candidates for peaks. Of two equal digits, the later counts as the higher.

A crest is a digit that is higher than those on the pads beside it, and a candidate is a crest with no higher one
next to it in time. That leaves every local maximum, and a few more that noise suppression removes.
"""

from typing import NamedTuple

import numpy as np

from driftline import I32, I64, U8, Run, kernel, local_array, scan
from driftline.tpc.clustering.cuts import ClusteringCuts
from driftline.tpc.clustering.lines import Lines, pads_in
from driftline.tpc.clustering.noisy import silence_noisy_pads
from driftline.tpc.clustering.order import put_in_order
from driftline.tpc.clustering.words import FAR, LEVEL_MASK, MARK, MAX_PADS, NEXT_PAD, level_of, pad_of, stamp_of
from driftline.tpc.layout import Layout


class Peaks(NamedTuple):
    """In the order of their digits."""

    digit: I32
    line: I32


class Workspace(NamedTuple):
    """An element of each for every word."""

    spare: I64
    """For sorting, and then for the line's list of crests and of candidates."""
    flags: U8


def list_crests(words: I64, start: int, stop: int, cuts: ClusteringCuts, work: Workspace) -> int:
    """Return where the list stops. Every digit is written, since a branch on its flag could not be predicted."""
    lowest = level_of(cuts.min_peak) | MARK
    for digit in range(start, stop):
        word, after = words[digit], words[digit + 1] - NEXT_PAD
        is_highest = (words[digit - 1] + NEXT_PAD <= word) & ((after < word) | (after > word | LEVEL_MASK))
        work.flags[digit] = int(is_highest & (word & LEVEL_MASK > lowest))
    end = start
    for digit in range(start, stop):
        flag = work.flags[digit]
        work.spare[end] = digit
        end += flag
    return end


def keep_highest_crests(words: I64, start: int, end: int, n_pads: int, work: Workspace) -> int:
    latest = local_array(MAX_PADS + 2, np.int32)  # from pad -1 on: the last crest on or beside it
    guard = start - 1
    for slot in range(n_pads + 2):
        latest[slot] = guard
    for crest in range(start, end):
        digit = work.spare[crest]
        word = words[digit]
        pad = pad_of(word)
        other = latest[pad + 1]
        other_word = words[other]
        latest[pad] = latest[pad + 1] = latest[pad + 2] = digit
        lower = other if word & LEVEL_MASK >= other_word & LEVEL_MASK else digit
        work.flags[lower] &= int(stamp_of(word) != stamp_of(other_word) + 1)
    kept = start
    for crest in range(start, end):
        digit = work.spare[crest]
        flag = work.flags[digit]
        work.spare[kept] = digit
        kept += flag
    return kept


@kernel
def search_lines(line: int, lines: Lines, layout: Layout, cuts: ClusteringCuts, work: Workspace, counts: I32) -> None:
    """All the passes over a line follow each other, while it is in the cache."""
    start, n_pads = lines.starts[line] + 1, pads_in(layout, line % layout.n_rows)
    stop = put_in_order(lines.words, work.spare, start, lines.starts[line + 1] - 1)
    lines.words[start - 1], lines.words[stop] = -FAR, FAR
    silence_noisy_pads(lines, start, stop, n_pads, cuts)
    end = list_crests(lines.words, start, stop, cuts, work)
    counts[line] = keep_highest_crests(lines.words, start, end, n_pads, work) - start


@kernel
def list_peaks(line: int, lines: Lines, work: Workspace, starts: I32, peaks: Peaks) -> None:
    for peak in range(starts[line], starts[line + 1]):
        peaks.digit[peak], peaks.line[peak] = work.spare[lines.starts[line] + 1 + peak - starts[line]], line


async def find_peaks(run: Run, lines: Lines, layout: Layout, cuts: ClusteringCuts) -> Peaks:
    """It also puts each line in order."""
    work = Workspace(run.empty(len(lines.words), np.int64), run.empty(len(lines.words), np.uint8))
    counts = run.empty(layout.n_lines, np.int32)
    run.launch(search_lines, len(counts), lines, layout, cuts, work, counts)
    starts = scan(run, counts)
    count = await run.count(starts)
    peaks = Peaks(run.empty(count, np.int32), run.empty(count, np.int32))
    run.launch(list_peaks, len(counts), lines, work, starts, peaks)
    run.release(*work)
    return peaks
