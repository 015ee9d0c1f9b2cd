"""A line's words in order of event, time and pad, with each cell once."""

import numpy as np

from driftline import I64, local_array
from driftline.tpc.clustering.words import LEVEL_BITS, bare

RADIX_BITS = 8
RADIX = 1 << RADIX_BITS


def sort_by_cell(words: I64, spare: I64, start: int, stop: int) -> None:
    """A radix sort that skips the bits in which all words agree."""
    places = local_array(RADIX, np.int32)
    varying = 0
    for index in range(start, stop):
        varying |= words[index] ^ words[start]
    shift = LEVEL_BITS
    while shift < 63 and varying >> shift != 0:
        if (varying >> shift) & 1 == 0:
            shift += 1
            continue
        for value in range(RADIX):
            places[value] = 0
        for index in range(start, stop):
            spare[index] = words[index]
            places[(words[index] >> shift) & (RADIX - 1)] += 1
        total = start
        for value in range(RADIX):
            count = places[value]
            places[value] = total
            total += count
        for index in range(start, stop):
            value = (spare[index] >> shift) & (RADIX - 1)
            words[places[value]] = spare[index]
            places[value] += 1
        shift += RADIX_BITS


def drop_repeats(words: I64, start: int, stop: int) -> int:
    """Keep the largest charge of each cell, and return where the words now stop."""
    last = start
    for index in range(start + 1, stop):
        word = words[index]
        if bare(word) == bare(words[last]):
            words[last] = max(word, words[last])
        else:
            last += 1
            words[last] = word
    return last + 1


def put_in_order(words: I64, spare: I64, start: int, stop: int) -> int:
    """Return where the words now stop."""
    out_of_order = 0
    for index in range(start + 1, stop):
        out_of_order |= int(bare(words[index]) <= words[index - 1])
    if out_of_order == 0:
        return stop
    sort_by_cell(words, spare, start, stop)
    return drop_repeats(words, start, stop)
