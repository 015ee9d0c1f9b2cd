"""A lane's memory."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline.devices.arena import ALIGNMENT, WORTH_TRIMMING, Arena, Block
from driftline.devices.cpu import host_block

SMALLEST_BLOCK = 1 << 23
BYTE = np.dtype(np.uint8)
SIZES = st.integers(0, 200) | st.integers(SMALLEST_BLOCK // 3, 2 * SMALLEST_BLOCK)


class Blocks(list):
    """Hands out addresses with no memory behind them."""

    def __call__(self, size):
        self.append(Block((len(self) + 1) << 40, size, None))
        return self[-1]


ACTIONS = st.lists(SIZES | st.integers(-9, -1), max_size=60)
"""Take so many bytes, or for -n release the nth live array."""


def play(arena, actions):
    live = []
    for action in actions:
        if action >= 0:
            live.append(arena.take(action, BYTE))
        elif live:
            arena.release(live.pop(action % len(live)).lease)
        yield live


@given(ACTIONS)
def test_live_arrays_are_aligned_lie_within_a_block_and_never_overlap(actions):
    for live in play(Arena(blocks := Blocks(), SMALLEST_BLOCK), actions):
        spans = sorted((array.address, array.address + array.nbytes) for array in live)
        assert all(start % ALIGNMENT == 0 for start, _ in spans)
        assert all(any(at <= start <= end <= at + size for at, size, _ in blocks) for start, end in spans)
        assert all(end <= start for (_, end), (start, _) in pairwise(spans))


@given(ACTIONS)
def test_holes_join_until_every_block_is_whole_again(actions):
    arena = Arena(blocks := Blocks(), SMALLEST_BLOCK)
    with arena.scope():
        list(play(arena, actions))
    assert arena.in_use == 0
    assert [arena.take(block.size, BYTE).address for block in list(blocks)] == [block.address for block in blocks]


@given(ACTIONS)
def test_the_same_job_again_allocates_nothing(actions):
    arena, allocations = Arena(blocks := Blocks(), SMALLEST_BLOCK), []
    for _ in range(2):
        list(play(arena, actions))
        arena.reset()
        allocations.append(len(blocks))
    assert allocations[0] == allocations[1]


@given(ACTIONS, st.integers(2, 4))
def test_releasing_many_at_once_leaves_the_same_holes_as_one_by_one(actions, stride):
    found = []
    for at_once in (True, False):
        arena = Arena(blocks := Blocks(), SMALLEST_BLOCK)
        *_, live = [[], *play(arena, actions)]
        kept = {array.lease for array in live[::stride]}
        if at_once:
            arena.release_all_but(kept)
        else:
            for array in live:
                arena.release(0 if array.lease in kept else array.lease)
        found.append((arena.in_use, len(blocks), [space.edges for space in arena._spaces]))
    assert found[0] == found[1]


def test_a_second_release_does_not_touch_the_next_tenant():
    arena = Arena(Blocks(), SMALLEST_BLOCK)
    arena.release((first := arena.take(64, BYTE)).lease)
    second = arena.take(64, BYTE)
    arena.release(first.lease)
    assert first.address == second.address != arena.take(64, BYTE).address


def test_memory_is_given_back_only_once_jobs_have_become_much_smaller():
    arena, sizes = Arena(Blocks(), SMALLEST_BLOCK), []
    for size in (8 * WORTH_TRIMMING, 4 * WORTH_TRIMMING, 64, 64):
        arena.take(size, BYTE)
        arena.reset()
        arena.trim()
        sizes.append(arena.capacity)
    assert sizes == [8 * WORTH_TRIMMING, 8 * WORTH_TRIMMING, 0, SMALLEST_BLOCK]


def test_a_negative_length_is_refused():
    with pytest.raises(ValueError, match="cannot have -1 elements"):
        Arena(Blocks(), SMALLEST_BLOCK).take(-1, BYTE)


def test_a_host_block_is_aligned_within_its_owner():
    block = host_block(1000)
    start = block.owner.ctypes.data
    assert block.address % ALIGNMENT == 0
    assert start <= block.address <= start + block.owner.nbytes - 1000
