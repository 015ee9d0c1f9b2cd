import asyncio
import json
import os
import signal
from pathlib import Path

import httpx
import pytest

from tests.integration.harness import (
    columns_of,
    complaint,
    driftline,
    problem_of,
    raw_request,
    request_bytes,
    serving,
    toy_form,
    until,
)
from tests.integration.kills import run_kill_rounds


async def test_a_dead_worker_is_replaced_and_its_job_runs_again(node, tmp_path):
    job_gate, run_gate = tmp_path / "job", tmp_path / "run"
    job = await node.submit(toy_form(gate=job_gate))
    run = asyncio.create_task(node.http.post("/v1/run", **toy_form(gate=run_gate)))
    await until(lambda: job_gate.exists() and run_gate.exists())
    before, made = await node.device(), job_gate.stat().st_mtime_ns

    os.kill(before["pid"], signal.SIGKILL)
    assert "the worker died (signal 9" in problem_of(await run, 503)["detail"]
    await until(lambda: job_gate.stat().st_mtime_ns != made)
    job_gate.unlink()

    assert (await node.ended(job)).items() >= {"state": "done", "attempts": 2}.items()
    assert (await node.device())["restarts"] == before["restarts"] + 1
    assert columns_of(await node.http.post("/v1/run", **toy_form()))["scaled.x"][1] == 2


async def test_a_job_that_kills_workers_fails_alone(node, tmp_path):
    gate = tmp_path / "gate"
    bystander = await node.submit(toy_form(gate=gate))
    await until(gate.exists)
    made = gate.stat().st_mtime_ns
    killer = await node.submit(toy_form(fault="crash"))

    await until(lambda: gate.stat().st_mtime_ns != made)
    assert (await node.http.get(killer)).json().items() >= {"state": "queued", "attempts": 1}.items()
    gate.unlink()

    record = await node.ended(killer)
    assert (record["state"], record["attempts"]) == ("failed", 3)
    assert "the worker died (signal 11" in record["error"]["detail"]
    assert (await node.ended(bystander))["state"] == "done"
    await until(node.is_ready)


def has_ended(pid):
    """An orphan stays a zombie where no init process collects it."""
    try:
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


async def test_jobs_survive_a_killed_server_but_even_a_frozen_worker_does_not(start_node, tmp_path):
    gate = tmp_path / "gate"
    async with start_node(tmp_path / "data") as server:
        await server.ended(finished := await server.submit(toy_form(factor=1)))
        running = await server.submit(toy_form(factor=2, gate=gate))
        await until(gate.exists)
        worker = (await server.device())["pid"]
        just_accepted = await server.submit(toy_form(factor=3))
        os.kill(worker, signal.SIGSTOP)
        assert not has_ended(worker)
        server.process.kill()
        await server.process.wait()
        await until(lambda: has_ended(worker))
    gate.unlink()

    async with start_node(tmp_path / "data") as server:
        await until(gate.exists)
        gate.unlink()
        for factor, job in enumerate([finished, running, just_accepted], 1):
            await server.ended(job)
            assert columns_of(await server.http.get(f"{job}/result"))["scaled.x"][1] == factor


async def test_sigterm_lets_uploads_requests_and_jobs_finish_and_keeps_the_rest(start_node, tmp_path):
    async def has_stopped_listening():
        try:
            await server.is_ready()
        except httpx.TransportError:
            return True
        return False

    run_gate, job_gate = tmp_path / "run", tmp_path / "job"
    async with start_node(tmp_path / "data") as server:
        run = asyncio.create_task(server.http.post("/v1/run", **toy_form(gate=run_gate)))
        running = await server.submit(toy_form(gate=job_gate))
        await until(lambda: run_gate.exists() and job_gate.exists())
        request = toy_form() | {"headers": {"Expect": "100-continue"}}
        upload = request_bytes(server, "/v1/jobs", request)
        async with (
            raw_request(server, upload[:-100]) as (reader, writer),
            server.http.stream("GET", "/v1/events") as events,
        ):
            await reader.readuntil(b"100 Continue\r\n\r\n")
            os.kill((await server.device())["pid"], signal.SIGTERM)
            server.process.terminate()
            await until(has_stopped_listening)
            await events.aread()
            writer.write(upload[-100:])
            late = json.loads((await reader.read()).partition(b"\r\n\r\n")[2])["id"]
        run_gate.unlink()
        assert columns_of(await run)["scaled.x"][1] == 2
        job_gate.unlink()
        assert await server.process.wait() == 0

    async with start_node(tmp_path / "data", "--drain-timeout", "1") as server:
        for job in (running, f"/v1/jobs/{late}"):
            assert (await server.ended(job)).items() >= {"state": "done", "attempts": 1}.items()
        await server.submit(toy_form(gate=job_gate))
        await until(job_gate.exists)
    assert server.process.returncode == 0


@pytest.fixture(scope="module")
async def impatient(toy_env, tmp_path_factory):
    async with serving(tmp_path_factory.mktemp("impatient"), "--step-timeout", "2", env=toy_env) as server:
        yield server


async def test_a_job_that_hangs_twice_fails_with_its_step(impatient):
    record = await impatient.ended(await impatient.submit(toy_form(fault="spin")))
    assert (record["state"], record["attempts"]) == ("failed", 2)
    assert "the step scale was stuck" in record["error"]["detail"]


@pytest.mark.parametrize(("fault", "cause"), [("poison", "illegal memory access"), ("freeze", "no sign of life")])
async def test_a_broken_worker_is_not_ready_and_the_next_job_succeeds_unaided(impatient, fault, cause):
    await until(impatient.is_ready)
    assert cause in problem_of(await impatient.http.post("/v1/run", **toy_form(fault=fault)), 503)["detail"]
    assert not await impatient.is_ready()
    assert (await impatient.ended(await impatient.submit(toy_form())))["state"] == "done"


async def test_devices_share_the_jobs_and_outlive_each_other(toy_env, tmp_path):
    async def devices():
        return (await server.http.get("/v1/devices")).json()["devices"]

    async def each_has_a_job():
        return [device.get("busy_lanes") for device in await devices()] == [1, 1]

    async def both_are_ready():
        return all(device["ready"] for device in await devices())

    async with serving(tmp_path / "data", "--device", "cpu,cpu", env=toy_env) as server:
        await until(both_are_ready)
        jobs = [await server.submit(toy_form(gate=tmp_path / name)) for name in "ab"]
        await until(each_has_a_job)
        problem_of(await server.http.post("/v1/run", **toy_form(fault="kill")), 503)
        assert await server.is_ready()
        await until(both_are_ready)
        assert sorted(device["restarts"] for device in await devices()) == [0, 1]
        for job in jobs:
            await server.http.delete(job)


async def test_no_request_waits_for_a_worker_that_is_still_loading(toy_env, tmp_path):
    # Python runs sitecustomize at its start; this one holds the worker there until the test lets it go.
    gate = tmp_path / "gate"
    gate.touch()
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys, time\n"
        f"while 'driftline_service.workers.main' in sys.orig_argv and os.path.exists({str(gate)!r}): time.sleep(0.01)\n"
    )
    env = toy_env | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{toy_env['PYTHONPATH']}"}
    async with serving(tmp_path / "data", env=env, ready=False) as server:
        assert (await server.http.get("/health/live")).is_success
        problem_of(await server.http.get("/health/ready"), 503)
        assert not (await server.device())["ready"]
        refused = await server.http.post("/v1/run", **toy_form())
        assert "compiling" in problem_of(refused, 503)["detail"]
        assert refused.headers["Retry-After"] == "1"
        job = await server.submit(toy_form())
        gate.unlink()
        assert (await server.ended(job))["state"] == "done"


async def test_a_server_that_cannot_start_says_why(toy, toy_env, tmp_path):
    for cause, flags in {
        "cannot listen": ["--port", toy.http.base_url.port],
        "another server is using": ["--data-dir", toy.data_dir],
        "No module named 'absent'": ["--chain", "absent:CHAIN"],
        "must be a certificate": ["--tls-cert", __file__],
        "'abacus' is no device": ["--device", "abacus"],
    }.items():
        assert cause in complaint(await driftline("serve", "--port", 0, "--data-dir", tmp_path, *flags, env=toy_env))


async def test_every_accepted_job_ends_once_under_random_kills(start_node, tmp_path):
    report = await run_kill_rounds(start_node, tmp_path, rounds=4, seed=1)
    assert report.faults == []
    assert report.accepted > report.run_again > 0
