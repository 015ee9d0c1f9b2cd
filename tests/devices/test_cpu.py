"""Streams, events and launches on CPU threads."""

import asyncio
import threading
import weakref
from contextlib import closing
from functools import partial

import numpy as np
import pytest

from driftline import I32, atomic_add, kernel
from driftline.devices.cpu import CpuDevice
from tests.support.bench import Bench, in_place

PATIENCE = 30  # seconds after which a wait counts as a hang
SPINS = 2**32  # about as long


@pytest.fixture
def device():
    with closing(CpuDevice(2)) as device:
        yield device


async def test_work_runs_in_order_and_off_the_loop_across_many_events(device):
    stream, done, events = device.new_stream(), [], []
    for number in range(500):
        stream.call(lambda number=number: done.append((number, threading.current_thread())))
        events.append(stream.record())
    for number, event in enumerate(events):
        await event
        assert len(done) > number
    assert [number for number, _ in done] == list(range(500))
    assert threading.current_thread() not in {thread for _, thread in done}


async def test_after_a_failure_the_rest_is_skipped_until_recovery(device):
    stream, done = device.new_stream(), []
    stream.call(partial(done.append, "before"))
    sound = stream.record()
    stream.call(lambda: 1 / 0)
    for _ in range(2):
        stream.call(partial(done.append, "skipped"))
        with pytest.raises(ZeroDivisionError):
            await stream.record()
    await sound
    await stream.recover()
    stream.call(partial(done.append, "after"))
    await stream.record()
    assert done == ["before", "after"]


async def test_recovery_drops_what_has_not_begun(device):
    stream, done = device.new_stream(), []
    stream.call(partial(done.append, "dropped"))
    await stream.recover()
    await stream.record()
    assert done == []


async def test_an_event_survives_a_cancelled_wait(device):
    stream, resume = device.new_stream(), threading.Event()
    operation = stream.call(resume.wait, PATIENCE)
    event = stream.record()
    waiter = asyncio.ensure_future(event)
    await asyncio.sleep(0)
    waiter.cancel()
    await asyncio.wait([waiter])
    resume.set()
    await event
    assert waiter.cancelled()
    assert 0 < operation.started <= operation.ended


async def test_a_stream_lets_go_of_a_host_array_once_it_is_copied(device):
    stream, source, target = device.new_stream(), np.arange(3.0), np.empty(3, np.int32)
    alive = weakref.ref(source)
    stream.upload(in_place(target), source)
    del source
    await stream.record()
    assert (alive(), target.tolist()) == (None, [0, 1, 2])


@kernel
def meet(item: int, party: int, arrived: I32, met: I32) -> None:
    """Wait until the whole party has arrived."""
    atomic_add(arrived, 0, 1)
    for _ in range(SPINS):
        if atomic_add(arrived, 0, 0) >= party:
            met[item] = 1
            return


async def test_the_loop_runs_while_a_kernel_does(device):
    bench, arrived, met = Bench(device), np.zeros(1, np.int32), np.zeros(1, np.int32)
    launch = asyncio.create_task(bench.call(meet, 1, 2, arrived, met))
    while not (arrived[0] or launch.done()):  # noqa: ASYNC110 - a kernel cannot set an event
        await asyncio.sleep(0)
    await bench.call(meet, 1, 0, arrived, np.zeros(1, np.int32))
    await launch
    assert met.tolist() == [1]


async def test_a_launch_is_shared_among_the_threads(device):
    arrived, met = np.zeros(1, np.int32), np.zeros(2, np.int32)
    await Bench(device).call(meet, 2, 2, arrived, met)
    assert met.tolist() == [1, 1]


@kernel
def visit(item: int, visits: I32) -> None:
    atomic_add(visits, item, 1)


@pytest.mark.parametrize("threads", [1, 2, 5])
async def test_every_item_is_visited_exactly_once(threads):
    with closing(CpuDevice(threads)) as device:
        bench = Bench(device)
        for items in (100_003, 0, 1, 2, 129, 100_003):
            visits = np.zeros(items + 10, np.int32)
            await bench.call(visit, items, visits)
            assert visits.tolist() == [1] * items + [0] * 10
