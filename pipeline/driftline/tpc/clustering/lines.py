"""Digits dealt out to their lines, as words. Nothing is laid out by time bin, so empty time costs nothing."""

from typing import NamedTuple

import numpy as np

from driftline import I32, I64, LANES, Run, kernel, local_array, prefetch, scan
from driftline.tpc.calibration.gain import DEAD_BELOW, pad_gain
from driftline.tpc.clustering.cuts import ClusteringCuts
from driftline.tpc.clustering.tables import Digits
from driftline.tpc.clustering.words import LEVEL_BITS, MARK, STAMP_SHIFT, level_of
from driftline.tpc.events import Events, event_rank
from driftline.tpc.layout import Layout

DIGITS_PER_COUNTER = 4  # a chunk has a counter for each line, and is long enough to be worth them
GUARDS = 2
BATCH = 32  # vectors of digits that are packed at a time
WRITE_AHEAD = 16
EVENT_GAP = 16  # empty bins between events, more than any peak reaches over
SHORTEST_STRETCH = 512


class Lines(NamedTuple):
    words: I64
    starts: I32
    """Each line's digits lie between two guards, which spare a walk along them the test for their ends."""
    event_shift: int
    """A stamp is the event's rank, shifted by this, plus the time."""
    n_bins: int
    stretch: int
    """The bins over which a pad's noise is judged. They divide the frame evenly, so the last are not too few."""


class Chunks(NamedTuple):
    length: int
    total: int
    cursors: I32
    """[chunk][line]: first the number of digits, then where in the line the next one goes."""


def pads_in(layout: Layout, row: int) -> int:
    return int(2.0 * layout.middle_pad[row]) + 1


def line_of(digits: Digits, layout: Layout, digit: int) -> int:
    line: int = digits.sector[digit] * layout.n_rows + digits.row[digit]
    return line


@kernel
def count_digits(chunk: int, digits: Digits, layout: Layout, n_lines: int, chunks: Chunks) -> None:
    for line in range(n_lines):
        chunks.cursors[chunk * n_lines + line] = 0
    for digit in range(chunk * chunks.length, min((chunk + 1) * chunks.length, len(digits.row))):
        chunks.cursors[chunk * n_lines + line_of(digits, layout, digit)] += 1


@kernel
def add_up_chunks(line: int, chunks: Chunks, sizes: I32) -> None:
    total = 0
    for chunk in range(chunks.total):
        count = chunks.cursors[chunk * len(sizes) + line]
        chunks.cursors[chunk * len(sizes) + line] = total
        total += count
    sizes[line] = total + GUARDS


def pack(words: I64, first: int, count: int, digits: Digits, layout: Layout, cuts: ClusteringCuts) -> None:
    for index in range(count):
        digit = first + index
        gain = pad_gain(layout, line_of(digits, layout, digit), int(digits.pad[digit]))
        level = level_of(digits.charge[digit] / gain) | int(digits.charge[digit] >= cuts.saturation) * MARK
        cell = (int(digits.time[digit]) << STAMP_SHIFT) | (int(digits.pad[digit]) << LEVEL_BITS)
        words[index] = cell | (level if gain >= DEAD_BELOW else 0)


def add_events(words: I64, first: int, count: int, digits: Digits, events: Events, shift: int) -> None:
    rank = event_rank(events, digits.event, first)
    for index in range(count):
        if digits.event[first + index] != events.numbers[rank]:
            rank = event_rank(events, digits.event, first + index)
        words[index] += rank << (shift + STAMP_SHIFT)


@kernel
def deal_digits(
    chunk: int, digits: Digits, events: Events, layout: Layout, cuts: ClusteringCuts, chunks: Chunks, lines: Lines
) -> None:
    """Each line keeps the input's order, so that a frame which came in order of time needs no sorting."""
    words, counters = local_array(BATCH * LANES, np.int64), local_array(BATCH * LANES, np.int32)
    n_lines, stop = len(lines.starts) - 1, min((chunk + 1) * chunks.length, len(digits.row))
    for line in range(n_lines):
        chunks.cursors[chunk * n_lines + line] += lines.starts[line] + 1
    for first in range(chunk * chunks.length, stop, BATCH * LANES):
        count = min(BATCH * LANES, stop - first)
        pack(words, first, count, digits, layout, cuts)
        if len(digits.event) > 0:
            add_events(words, first, count, digits, events, lines.event_shift)
        for index in range(count):
            counters[index] = line_of(digits, layout, first + index)
        for index in range(count):
            counter = chunk * n_lines + counters[index]
            place = chunks.cursors[counter]
            chunks.cursors[counter] = place + 1
            lines.words[place] = words[index]
            prefetch(lines.words, place + WRITE_AHEAD)


def deal_into_lines(
    run: Run, digits: Digits, events: Events, layout: Layout, cuts: ClusteringCuts, n_bins: int
) -> Lines:
    count, n_lines = len(digits.row), layout.n_lines
    length = DIGITS_PER_COUNTER * n_lines
    n_chunks = -(-count // length)
    chunks, sizes = Chunks(length, n_chunks, run.empty(n_chunks * n_lines, np.int32)), run.empty(n_lines, np.int32)
    run.launch(count_digits, n_chunks, digits, layout, n_lines, chunks)
    run.launch(add_up_chunks, n_lines, chunks, sizes)
    event_shift, stretch = (n_bins + EVENT_GAP).bit_length(), -(-n_bins // max(n_bins // SHORTEST_STRETCH, 1))
    lines = Lines(run.empty(count + GUARDS * n_lines, np.int64), scan(run, sizes), event_shift, n_bins, stretch)
    run.launch(deal_digits, n_chunks, digits, events, layout, cuts, chunks, lines)
    run.release(chunks.cursors)
    return lines
