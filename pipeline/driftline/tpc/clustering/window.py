"""The levels of the cells about a peak, as [time][pad]. A negative level is a guess for a pad that cannot be read."""

import math

from driftline import I32, f32
from driftline.tpc.calibration.gain import DEAD_BELOW, pad_gain
from driftline.tpc.clustering.cuts import ClusteringCuts
from driftline.tpc.clustering.lines import Lines, pads_in
from driftline.tpc.clustering.peaks import Peaks
from driftline.tpc.clustering.tables import ClusterFlag
from driftline.tpc.clustering.words import (
    LEVEL_MASK,
    LEVELS_PER_COUNT,
    MARK,
    NEXT_BIN,
    NEXT_PAD,
    UNKNOWN,
    bare,
    pad_of,
    stamp_of,
)
from driftline.tpc.layout import Layout

PAD_REACH, TIME_REACH = 3, 3
N_PADS, N_BINS = 2 * PAD_REACH + 1, 2 * TIME_REACH + 1
STRIDE = N_PADS + 1  # the spare column takes the digits that lie beside the window
WINDOW_CELLS = N_BINS * STRIDE
CENTRE = TIME_REACH * STRIDE + PAD_REACH
TO_CORNER = TIME_REACH * NEXT_BIN + PAD_REACH * NEXT_PAD


def put(window: I32, from_corner: int) -> int:
    window[stamp_of(from_corner) * STRIDE + min(pad_of(from_corner), N_PADS)] = from_corner & LEVEL_MASK
    return from_corner


def fill_window(window: I32, peak: int, peaks: Peaks, lines: Lines, layout: Layout, cuts: ClusteringCuts) -> int:
    """Put the digits about a peak into a window of zeros, and return the flags that they earn."""
    line, word = peaks.line[peak], lines.words[peaks.digit[peak]]
    corner = bare(word) - TO_CORNER
    digit, marks = peaks.digit[peak], 0
    while lines.words[digit] >= corner:
        marks |= put(window, lines.words[digit] - corner)
        digit -= 1
    digit, beyond = peaks.digit[peak] + 1, corner + 2 * TO_CORNER + NEXT_PAD
    while lines.words[digit] < beyond:
        marks |= put(window, lines.words[digit] - corner)
        digit += 1

    if len(layout.gain) > 0:
        first_pad = pad_of(word) - PAD_REACH
        for column in range(max(0, -first_pad), min(N_PADS, pads_in(layout, line % layout.n_rows) - first_pad)):
            if pad_gain(layout, line, first_pad + column) < DEAD_BELOW:
                marks |= MARK
                for row in range(N_BINS):
                    window[row * STRIDE + column] = UNKNOWN
    if marks & MARK == 0:
        return 0
    is_saturated = window[CENTRE] & MARK != 0
    is_guessed = guess_unknown_cells(window, max(0.5 * cuts.zero_suppression * LEVELS_PER_COUNT, 1.0))
    return (ClusterFlag.SATURATED if is_saturated else 0) | (ClusterFlag.BAD_PAD if is_guessed else 0)


def log_level(window: I32, row: int, column: int, floor: float) -> float:
    return math.log(max(f32(window[row * STRIDE + column]), floor) if 0 <= column < N_PADS else floor)


def guess_unknown_cells(window: I32, floor: float) -> bool:
    """A Gaussian through two pads on either side, where an empty one counts as `floor`. True if it touched a peak."""
    is_guessed = False
    for row in range(N_BINS):
        for column in range(N_PADS):
            if window[row * STRIDE + column] == UNKNOWN:
                near = log_level(window, row, column - 1, floor) + log_level(window, row, column + 1, floor)
                far = log_level(window, row, column - 2, floor) + log_level(window, row, column + 2, floor)
                level = min(math.exp((4.0 * near - far) / 6.0), f32(LEVEL_MASK))
                window[row * STRIDE + column] = -int(level) if level > 2.0 * floor else 0
                is_guessed = is_guessed or (row == TIME_REACH and abs(column - PAD_REACH) <= 1)
    return is_guessed
