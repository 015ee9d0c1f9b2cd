"""With bounds checks, a stray index is reported and touches nothing."""

import numpy as np
import pytest

from driftline import I32, atomic_add, kernel, local_array
from driftline.errors import KernelError

pytestmark = pytest.mark.parametrize("bench", ["checked"], indirect=True)

ACCESSES = ("read", "write", "atomic", "local")


@kernel
def touch(item: int, read: int, write: int, atomic: int, local: int, cells: I32) -> None:
    held = local_array(4, np.int32)
    held[local] = cells[read]
    cells[write] = held[local] + 1
    atomic_add(cells, atomic, 10)


@pytest.mark.parametrize("access", ACCESSES)
@pytest.mark.parametrize("index", [-1, 4, 2**40])
async def test_a_stray_access_is_reported_once_and_changes_nothing_outside(bench, access, index):
    memory, last = np.zeros(6, np.int32), dict.fromkeys(ACCESSES, 3)
    with pytest.raises(KernelError, match=f"touch used index {index} of an array of 4"):
        await bench.call(touch, 1, cells=memory[1:5], **last | {access: index})
    assert memory[0] == memory[5] == 0

    memory[:] = 0
    await bench.call(touch, 1, cells=memory[1:5], **last)
    assert memory.tolist() == [0, 0, 0, 0, 11, 0]
