"""Faults that kernels report, and buffers that prove too small."""

import json

import numpy as np
import pytest

from driftline import Engine
from driftline.errors import KernelFaultError


@pytest.fixture
async def run(faulty, new_device):
    async with Engine(new_device(), chains=[faulty.CHAIN]) as engine:
        yield lambda values, **options: engine.run({"numbers.value": values}, options, "faults")


async def test_a_fault_names_its_step_kernel_code_and_parameters(run, faulty):
    with pytest.raises(KernelFaultError) as raised:
        await run([1, -5, 2, -6])
    assert str(raised.value) == "double in step doubling reported NEGATIVE (1, -5, 4), and 1 more"
    assert raised.value.faults[1] == ("doubling", "double", faulty.Trouble.NEGATIVE, (3, -6, 4))
    assert (await run([1, 2, 3]))["sums.total"].tolist() == [102, 104, 6]


async def test_every_fault_is_counted_but_only_a_few_are_kept(run):
    with pytest.raises(KernelFaultError) as raised:
        await run([-1] * 500)
    assert (raised.value.count, len(raised.value.faults)) == (500, 16)


async def test_a_fault_that_is_not_fatal_is_recorded_in_the_result(run):
    result = await run([1, 2, -3], fatal=False)
    assert result["sums.total"].tolist() == [102, 104, -6]
    assert [error.count for error in result.faults] == [1]
    assert json.loads(result["meta.json"].tobytes())["faults"] == [str(result.faults[0])]


@pytest.mark.parametrize(("room", "attempts"), [(0, 2), (59, 2), (60, 1)])
async def test_a_buffer_that_is_too_small_grows_and_loses_nothing(run, room, attempts):
    result = await run([10, 0, 50], room=room)
    assert np.bincount(result["repeats.row"]).tolist() == [10, 0, 50]
    assert result.timing.steps[-2].kernels[0].calls == attempts
