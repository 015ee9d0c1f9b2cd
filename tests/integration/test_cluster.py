"""What only several nodes can show. The job tests themselves run on a cluster's store too."""

import asyncio
import signal
from functools import partial

import pytest

from tests.integration.cluster_faults import run_fault_rounds
from tests.integration.harness import columns_of, events_of, npz, problem_of, serving, toy_form, until, with_fields

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def join(nats_url, toy_env, tmp_path_factory):
    flags = [tmp_path_factory.mktemp("shared"), "--nats", nats_url, "--lease", "5", "--lanes", "1", "--threads", "1"]
    return lambda name: serving(*flags, "--node", name, env=toy_env)


@pytest.fixture(scope="module")
async def pair(join):
    """Two nodes with one lane each. Tests leave them idle."""
    async with join("a") as a, join("b") as b:
        yield a, b


async def hold(server, gate):
    """A running job, and the name of its node."""
    job = await server.submit(toy_form(gate=gate))
    await until(gate.exists)
    return job, (await server.http.get(job)).json()["node"]


async def lists(server, *nodes):
    return tuple(device["node"] for device in (await server.http.get("/v1/devices")).json()["devices"]) == nodes


async def test_priorities_hold_across_nodes_and_a_busy_node_takes_no_job(pair, tmp_path):
    a, b = pair
    (_, freed), (last, busy) = await hold(a, tmp_path / "first"), await hold(a, tmp_path / "second")
    assert {freed, busy} == {"a", "b"}
    jobs = [
        await server.submit(with_fields(toy_form(), priority=priority))
        for server, priority in [(a, -1), (b, 0), (a, 2), (a, 0)]
    ]
    assert [job["state"] for job in (await b.http.get("/v1/jobs?limit=4")).json()["jobs"]] == ["queued"] * 4
    (tmp_path / "first").unlink()
    records = [await b.ended(job) for job in jobs]
    assert sorted(range(4), key=lambda index: records[index]["started_at"]) == [2, 1, 3, 0]
    assert {record["node"] for record in records} == {freed}
    await b.http.delete(last)


async def test_another_node_follows_a_job_and_cancels_it(pair, tmp_path):
    job, name = await hold(pair[0], tmp_path / "gate")
    runner, other = pair if name == "a" else reversed(pair)
    seen = []
    async with other.http.stream("GET", f"{job}/events") as response:
        async for _, record in events_of(response):
            seen.append((record["state"], record["step"]))
            if record["step"]:
                await other.http.post(f"{job}/cancel")
    assert seen[-2:] == [("running", "scale"), ("cancelled", None)]
    await until(runner.has_idle_lanes)


async def test_a_key_makes_one_job_whichever_nodes_get_it(pair):
    key = {"headers": {"Idempotency-Key": "run 7"}}
    (job,) = set(await asyncio.gather(*(server.submit(toy_form() | key) for server in pair * 3)))
    for server in pair:
        assert (await server.ended(job))["attempts"] == 1
        assert columns_of(await server.http.get(f"{job}/result"))["scaled.x"][1] == 2
        problem_of(await server.http.post("/v1/jobs", **toy_form(factor=3), **key), 422)


async def test_a_calibration_put_on_one_node_holds_on_the_other_at_once(pair):
    for gain, (putter, taker) in [(3.0, pair), (5.0, reversed(pair))]:
        version = (await putter.http.put("/v1/calibrations/gains", content=npz({"gain": gain}))).json()["version"]
        job = await taker.submit(with_fields(toy_form(), calibration="gains"))
        assert (await putter.ended(job))["calibration"] == f"gains@{version}"
        assert columns_of(await putter.http.get(f"{job}/result"))["scaled.x"][1] == 2 * gain


async def test_the_cap_on_faults_counts_all_nodes(pair):
    record = await pair[0].ended(await pair[1].submit(toy_form(fault="crash")))
    assert (record["state"], record["attempts"]) == ("failed", 2)
    for server in pair:
        await until(server.is_ready)


@pytest.mark.parametrize(("stop", "attempts"), [(signal.SIGTERM, 1), (signal.SIGKILL, 2)])
async def test_a_node_joins_takes_work_and_drains_or_dies(pair, join, tmp_path, stop, attempts):
    a, b = pair
    held = [(await hold(a, tmp_path / name))[0] for name in "ab"]
    async with join("c") as c:
        await until(partial(lists, c, "c", "a", "b"))
        await until(partial(lists, b, "b", "a", "c"))
        job, name = await hold(a, gate := tmp_path / "gate")
        assert name == "c"
        c.process.send_signal(stop)
        if stop == signal.SIGKILL:
            await c.process.wait()
        gate.unlink()
        await c.process.wait()
    for other in held:
        await a.http.delete(other)
    if stop == signal.SIGKILL:
        await until(gate.exists)
        gate.unlink()
    assert (await b.ended(job)).items() >= {"state": "done", "attempts": attempts}.items()
    await until(partial(lists, b, "b", "a"))


async def test_no_job_is_lost_or_ends_twice_when_nodes_and_the_nats_leader_fail(toy_env, tmp_path):
    report = await run_fault_rounds(toy_env, tmp_path, rounds=1, seed=1)
    assert report.faults == []
    assert report.accepted > report.run_again >= 2
