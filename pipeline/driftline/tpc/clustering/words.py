"""A digit as one 64-bit word, so that a line's words sort by event, time and pad.

From the top: a stamp that counts time bins through all events, the pad, and the level. The level is the charge,
corrected for gain, in steps of 1/32; its lowest bit marks saturation. Stamp and pad together are the cell.
"""

from driftline import clamp, f32

LEVEL_BITS, PAD_BITS = 22, 10
LEVEL_MASK, PAD_MASK = (1 << LEVEL_BITS) - 1, (1 << PAD_BITS) - 1
STAMP_SHIFT = LEVEL_BITS + PAD_BITS
NEXT_PAD, NEXT_BIN = 1 << LEVEL_BITS, 1 << STAMP_SHIFT
MAX_PADS = 1000  # the rest of the pad's range parts the end of one time bin from the start of the next
LEVELS_PER_COUNT = 64.0
COUNTS_PER_LEVEL = 1 / LEVELS_PER_COUNT
FAR = 1 << 62  # beyond any word
MARK = 1
UNKNOWN = MARK
"""The level of a digit on a noisy pad: marked, but with no charge."""


def level_of(charge: float) -> int:
    return 2 * int(clamp(charge * (0.5 * LEVELS_PER_COUNT) + 0.5, 0.0, f32(LEVEL_MASK >> 1)))


def pad_of(word: int) -> int:
    return (word >> LEVEL_BITS) & PAD_MASK


def stamp_of(word: int) -> int:
    return word >> STAMP_SHIFT


def bare(word: int) -> int:
    """The word of the same cell with no charge."""
    return word & ~LEVEL_MASK
