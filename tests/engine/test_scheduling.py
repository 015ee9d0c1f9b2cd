"""Jobs side by side: lanes, cancellation, failure and shutdown. Order comes from events, never from the clock."""

import asyncio
import threading
from dataclasses import replace

import numpy as np
import pytest

from driftline import Engine
from driftline.devices.cpu import CpuDevice

PATIENCE = 30  # seconds after which a wait counts as a hang


def submit(engine, threshold):
    """A job that keeps the rows after `threshold`."""
    return asyncio.create_task(engine.run({"samples.value": np.arange(10)}, {"threshold": threshold}, "toy"))


async def first_rows(*jobs):
    return [result["kept.row"][0] for result in await asyncio.wait_for(asyncio.gather(*jobs), PATIENCE)]


async def settle():
    """Let every task run until it must wait."""
    for _ in range(20):
        await asyncio.sleep(0)


@pytest.fixture
def paused(toy, monkeypatch):
    """Holds each job within a step. Gives the thresholds of those that got there, and the event that frees them."""
    arrived, resume = [], asyncio.Event()

    async def interlude(run, settings):
        arrived.append(settings.threshold)
        await asyncio.wait_for(resume.wait(), PATIENCE)

    monkeypatch.setattr(toy, "interlude", interlude)
    return arrived, resume


class StuckCheck:
    """A frame check that holds the thread of the job with threshold 0, as a long kernel would."""

    def __init__(self):
        self._entered, self.resume = threading.Event(), threading.Event()

    def __call__(self, table, columns, settings):
        if settings.threshold == 0:
            self._entered.set()
            assert self.resume.wait(PATIENCE)

    async def entered(self):
        assert await asyncio.to_thread(self._entered.wait, PATIENCE)


async def test_two_jobs_hold_lanes_and_the_rest_wait_in_order(engine, paused):
    arrived, resume = paused
    jobs = [submit(engine, threshold) for threshold in range(5)]
    await settle()
    assert (arrived, engine.describe()["busy_lanes"]) == ([0, 1], 2)
    resume.set()
    assert await first_rows(*jobs) == [1, 2, 3, 4, 5]
    assert (arrived, engine.describe()["busy_lanes"]) == ([0, 1, 2, 3, 4], 0)


async def test_a_busy_lane_blocks_neither_the_loop_nor_the_other_lane(toy):
    async with Engine("cpu", threads=2, chains=[replace(toy.CHAIN, check=(check := StuckCheck()))]) as engine:
        stuck = submit(engine, 0)
        await check.entered()
        assert await first_rows(submit(engine, 4)) == [5]
        assert not stuck.done()
        check.resume.set()
        assert await first_rows(stuck) == [1]


@pytest.mark.parametrize(("threads", "lanes"), [(1, 2), (2, 2), (3, 4)])
async def test_concurrent_jobs_get_their_own_results_while_others_are_cancelled(toy, threads, lanes):
    rng = np.random.default_rng(1)
    frames = [rng.normal(size=rng.integers(60_000)).astype(np.float32) for _ in range(45)]
    async with Engine("cpu", threads=threads, lanes=lanes, chains=[toy.CHAIN]) as engine:
        jobs = [asyncio.create_task(engine.run({"samples.value": v}, {"threshold": 0}, "toy")) for v in frames]
        for index in range(0, len(jobs), 3):
            jobs[index + 2].cancel()
            for values, job in zip(frames[index : index + 2], jobs[index : index + 2], strict=True):
                assert np.array_equal((await job)["kept.powers"][:, 0], values[values > 0])


async def test_a_job_cancelled_in_the_queue_never_starts(engine, paused):
    arrived, resume = paused
    jobs = [submit(engine, threshold) for threshold in range(4)]
    await settle()
    jobs.pop(2).cancel()
    resume.set()
    assert await first_rows(*jobs) == [1, 2, 4]
    assert arrived == [0, 1, 3]


async def test_a_cancelled_job_keeps_its_lane_until_the_device_has_let_go_of_the_frame(toy):
    async with Engine("cpu", lanes=1, chains=[replace(toy.CHAIN, check=(check := StuckCheck()))]) as engine:
        stuck, waiting = submit(engine, 0), submit(engine, 4)
        await check.entered()
        for _ in range(3):
            stuck.cancel()
            await settle()
        assert (stuck.done(), waiting.done()) == (False, False)
        check.resume.set()
        assert await first_rows(waiting) == [5]
        assert stuck.cancelled()


async def test_a_failing_step_frees_its_lane(engine, toy, monkeypatch):
    async def interlude(run, settings):
        if settings.threshold < 3:
            raise ZeroDivisionError

    monkeypatch.setattr(toy, "interlude", interlude)
    *failing, sound = (submit(engine, threshold) for threshold in range(4))
    assert await first_rows(sound) == [4]
    assert [type(error) for error in await asyncio.gather(*failing, return_exceptions=True)] == [ZeroDivisionError] * 3
    assert engine.describe()["busy_lanes"] == 0


@pytest.mark.parametrize("cancelled", [False, True])
async def test_leaving_waits_for_the_jobs_and_then_ends_the_threads(toy, paused, cancelled):
    _, resume = paused
    before = set(threading.enumerate())
    device = CpuDevice(2)
    threads = set(threading.enumerate()) - before
    engine = await Engine(device, chains=[toy.CHAIN]).__aenter__()
    jobs = [submit(engine, threshold) for threshold in range(3)]
    leaving = asyncio.create_task(engine.__aexit__(None, None, None))
    await settle()
    if cancelled:
        leaving.cancel()
        await settle()
    assert not leaving.done()
    resume.set()
    assert await first_rows(*jobs) == [1, 2, 3]
    await asyncio.wait([leaving], timeout=PATIENCE)
    assert leaving.cancelled() == cancelled
    assert [thread.is_alive() for thread in threads] == [False, False]
