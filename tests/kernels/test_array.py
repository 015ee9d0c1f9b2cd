"""The host's handle on device memory."""

import numpy as np
import pytest

from driftline import Array, absent

TEN = Array(4096, 10, np.dtype(np.float32))


def test_a_part_lies_in_the_same_memory():
    part = TEN.part(2, 5)
    assert (part.address, len(part), part.nbytes, part.dtype) == (4104, 3, 12, np.float32)


@pytest.mark.parametrize(("start", "stop"), [(-1, 2), (3, 2), (0, 11)])
def test_a_part_must_lie_within(start, stop):
    with pytest.raises(IndexError, match="not within an array of 10"):
        TEN.part(start, stop)


def test_an_absent_column_differs_from_an_empty_one():
    assert [(len(array), array.present) for array in (absent(np.float32), TEN.part(0, 0))] == [(0, False), (0, True)]
