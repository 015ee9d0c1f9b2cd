import asyncio
from contextlib import asynccontextmanager

import numpy as np
import pytest

from tests.integration.harness import (
    columns_of,
    npz,
    problem_of,
    raw_request,
    request_bytes,
    serving,
    toy_form,
    until,
    with_fields,
)

HEAD = b"POST /v1/run HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=b\r\n"
TWO_MIB = {"values.x": np.zeros(1 << 18)}


@pytest.fixture(scope="module")
async def small(toy_env, tmp_path_factory):
    flags = ["--max-frame-mib", "1", "--max-queued-jobs", "1"]
    env = toy_env | {"DRIFTLINE_MAX_REQUESTS": "1"}
    async with serving(tmp_path_factory.mktemp("small"), *flags, env=env) as server:
        yield server


@pytest.fixture(scope="module")
async def tight(toy_env, tmp_path_factory):
    flags = ["--max-memory-mib", "3", "--client-timeout", "1", "--min-free-mib", str(10**9)]
    async with serving(tmp_path_factory.mktemp("tight"), *flags, env=toy_env) as server:
        yield server


@asynccontextmanager
async def announced_upload(server, length):
    """Send a request's headers alone, and give the first status that answers them."""
    async with raw_request(server, HEAD + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % length) as (
        reader,
        _,
    ):
        yield int((await reader.readline()).split()[1])


async def reading(server, name):
    return (await server.http.get("/v1/status")).json()[name]


async def until_nothing_is_in_flight(server):
    async def is_so():
        return await reading(server, "requests_in_flight") == await reading(server, "frame_memory_bytes") == 0

    await until(is_so)


async def test_size_is_judged_before_the_body_is_sent(toy):
    async with announced_upload(toy, min(8 << 30, await reading(toy, "frame_memory_limit_bytes"))) as status:
        assert status == 100
    async with announced_upload(toy, 1 << 40) as status:
        assert status == 413
    await until_nothing_is_in_flight(toy)


@pytest.mark.parametrize("path", ["/v1/run", "/v1/jobs"])
async def test_a_frame_is_limited_as_sent_and_once_inflated(small, path):
    assert "--max-frame-mib" in problem_of(await small.http.post(path, **toy_form(TWO_MIB)), 413)["detail"]
    deflated = toy_form(npz(TWO_MIB, np.savez_compressed))
    assert "would inflate" in problem_of(await small.http.post(path, **deflated), 422)["detail"]


async def test_an_upload_holds_its_place_until_it_is_abandoned(small):
    async def is_admitted():
        return (await small.http.post("/v1/run", **toy_form())).is_success

    async with announced_upload(small, 1000) as status:
        assert status == 100
        problem_of(refused := await small.http.post("/v1/run", **toy_form()), 429)
        assert refused.headers["Retry-After"] == "1"
    await until(is_admitted)


async def test_the_queue_is_bounded(small, tmp_path):
    gates = await small.hold_lanes(tmp_path)
    waiting = await small.submit(toy_form())
    assert "queue is full" in problem_of(await small.http.post("/v1/jobs", **toy_form()), 429)["detail"]
    for gate in gates:
        gate.unlink()
    assert (await small.ended(waiting))["state"] == "done"


async def test_frames_in_flight_are_limited_by_their_bytes(tight, tmp_path):
    async def chunks():
        yield HEAD
        yield bytes(2 << 20)

    gate = tmp_path / "gate"
    running = asyncio.create_task(tight.http.post("/v1/run", **toy_form(TWO_MIB, gate=gate)))
    await until(gate.exists)
    for length, expected in ((2 << 20, 429), (4 << 20, 413)):
        async with announced_upload(tight, length) as status:
            assert status == expected
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    problem_of(await tight.http.post("/v1/run", content=chunks(), headers=headers), 429)
    assert (await tight.http.post("/v1/run", **toy_form())).is_success
    gate.unlink()
    assert len(columns_of(await running)["scaled.x"]) == 1 << 18
    await until_nothing_is_in_flight(tight)


async def test_a_full_disk_refuses_jobs_and_calibrations_but_not_runs(tight):
    for refused in (await tight.http.post("/v1/jobs", **toy_form()), await tight.http.put("/v1/calibrations/a")):
        assert "disk is full" in problem_of(refused, 503)["detail"]
        assert refused.headers["Retry-After"]
    assert (await tight.http.post("/v1/run", **toy_form())).is_success


async def test_clients_that_stall_or_trickle_are_dropped(tight):
    async def answer_to(start, trickle=b""):
        async with raw_request(tight, start) as (reader, writer):
            answer = asyncio.create_task(reader.readline())
            while not (await asyncio.wait([answer], timeout=0.1))[0]:
                writer.write(trickle)
            return b"" if isinstance(answer.exception(), ConnectionError) else answer.result()[9:12]

    upload = HEAD + b"Content-Length: 100000\r\n\r\n"
    cases = answer_to(b""), answer_to(HEAD, b"X-More: 1\r\n"), answer_to(upload), answer_to(upload, b"x")
    assert await asyncio.gather(*cases) == [b"", b"", b"408", b"408"]


async def test_a_client_that_never_reads_its_result_loses_it(tight, tmp_path):
    gate = tmp_path / "gate"
    frame = {"values.x": np.zeros((3 << 20) - 1000, np.uint8)}
    async with raw_request(tight, request_bytes(tight, "/v1/run", toy_form(frame, gate=gate))):
        await until(gate.exists)
        gate.unlink()
        await until_nothing_is_in_flight(tight)


@pytest.mark.parametrize("length", [1, 50_000])
async def test_a_client_that_leaves_frees_its_lane(toy, tmp_path, length):
    worker = (await toy.device())["pid"]
    request = toy_form({"values.x": np.zeros(length)}, gate=tmp_path / "gate")
    async with raw_request(toy, request_bytes(toy, "/v1/run", request)):
        await until(toy.has_busy_lane)
    await until(toy.has_idle_lanes)
    await until_nothing_is_in_flight(toy)
    assert (await toy.device())["pid"] == worker


async def test_a_run_that_times_out_frees_its_lane(toy, tmp_path):
    response = await toy.http.post("/v1/run", **with_fields(toy_form(gate=tmp_path / "gate"), timeout=0.5))
    assert problem_of(response, 408)["field"] == "timeout"
    await until(toy.has_idle_lanes)
