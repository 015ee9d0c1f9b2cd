"""What a step may ask of its lane."""

import threading
from contextlib import closing

import numpy as np
import pytest

from driftline import F32, Calibration, kernel
from driftline.devices.cpu import CpuDevice
from driftline.errors import KernelError
from tests.support.bench import Bench


@kernel
def store(item: int, whole: int, real: float, out: F32) -> None:
    out[item] = real if whole > 0 else 0.0


@pytest.fixture
def run():
    with closing(CpuDevice(1)) as device:
        yield Bench(device).start(store)


async def test_scratch_memory_is_reused_in_stream_order(run):
    with run.scratch():
        dirty = run.upload([7, 7, 7], np.int32)
    clean = run.zeros(3, np.int32)
    assert clean.address == dirty.address
    assert (await run.download(clean))[0].tolist() == [0, 0, 0]


async def test_arrays_of_one_type_can_be_joined(run):
    whole = run.concatenate([run.upload(part, np.int32) for part in ([1, 2], [], [3])])
    assert (await run.download(whole))[0].tolist() == [1, 2, 3]
    assert await run.count(whole) == 3
    with pytest.raises(TypeError, match="cannot join arrays of int32 and float32"):
        run.concatenate([whole, run.empty(1, np.float32)])


def test_a_launch_over_a_negative_number_of_items_is_refused(run):
    with pytest.raises(KernelError, match="store cannot be launched over -1 items"):
        run.launch(store, -1, 1, 1.0, run.empty(1, np.float32))


@pytest.mark.parametrize(("whole", "real"), [(1.5, 1.0), (2**63, 1.0), (1, "one"), (1, 1e39)])
def test_a_number_that_does_not_fit_its_parameter_is_refused_at_the_launch(run, whole, real):
    with pytest.raises(KernelError, match="store was launched with the wrong arguments"):
        run.launch(store, 1, whole, real, run.empty(1, np.float32))


def test_a_kernel_that_was_not_loaded_is_refused(run):
    with pytest.raises(KernelError, match="store is not loaded"):
        run.launch(kernel(store.function), 1, 1, 1.0, run.empty(1, np.float32))


async def test_host_code_runs_off_the_loop_and_gives_its_value_or_its_error(run):
    assert await run.on_host(threading.current_thread) is not threading.current_thread()
    assert await run.on_host(divmod, 7, 2) == (3, 1)
    with pytest.raises(ZeroDivisionError):
        await run.on_host(divmod, 7, 0)


def test_a_released_array_is_reused_unless_a_later_step_needs_it(run):
    spent, needed = run.empty(100, np.int32), run.empty(100, np.int32)
    run.needed_later = {needed.lease}
    run.release(spent.part(3, 5), needed)
    assert run.empty(100, np.int32).address == spent.address
    assert run.empty(100, np.int32).address != needed.address


async def test_the_cpu_reads_calibrations_and_misaligned_columns_in_place(run):
    gain = Calibration("", {"gain": np.ones((2, 2), np.float32)})["gain"]
    column = np.frombuffer(b"?" + np.arange(100, dtype=np.float32).tobytes(), np.float32, offset=1)
    assert run.upload(gain.ravel(), np.float32).address == gain.ctypes.data
    assert run.borrow(column, np.float32).address == column.ctypes.data
    assert run.upload(column, np.float32).address != column.ctypes.data
    assert (await run.download(run.borrow(column[::2], np.float32)))[0].tolist() == column[::2].tolist()
