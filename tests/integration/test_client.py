"""The clients and `driftline submit`, with a real server."""

import asyncio
import gc
import io
import json
import socket
import warnings
from contextlib import aclosing

import numpy as np
import pandas as pd
import pytest

from driftline.errors import FrameError, SettingsError
from driftline_service import Client, ServiceError, SyncClient, UnreachableError
from tests.integration.harness import VALUES, complaint, driftline, serving, until

DOUBLE = {"factor": 2}


@pytest.fixture
async def client(toy):
    async with Client(str(toy.http.base_url)) as client:
        yield client


async def test_run_and_jobs_give_the_same_result(client):
    job = await client.submit(VALUES, DOUBLE, chain="toy", key="é 1", label="one", priority=1)
    assert (job.label, job.priority) == ("one", 1)
    assert (await client.submit(VALUES, DOUBLE, chain="toy", key="é 1")).id == job.id
    direct, stored = await client.run(VALUES, DOUBLE, chain="toy"), await client.result(job.id)
    assert direct["scaled.x"].tolist() == stored.to_pandas().x.tolist() == [0, 2, 4, 6, 8]
    assert {step.name for step in direct.timing.steps} > {step.name for step in stored.timing.steps}
    assert stored.timing.steps[1].kernels[0].name == "multiply"
    for _ in range(2):
        await client.delete(job)
    with pytest.raises(ServiceError) as refusal:
        await client.job(job)
    assert refusal.value.problem.status == 404


@pytest.mark.parametrize("save", ["to_csv", "to_parquet", "to_feather"])
async def test_an_upload_may_be_in_any_format(client, save):
    getattr(pd.DataFrame({"Depth": [10.0, 20, 30], "kept": [1, 0, 1]}), save)(file := io.BytesIO())
    settings = DOUBLE | {"file": {"columns": {"x": "depth"}, "where": {"kept": 1}, "length_unit": "mm"}}
    assert (await client.run(file.getvalue(), settings, chain="toy"))["scaled.x"].tolist() == [2, 6]
    job = await client.submit(file.getvalue(), settings, chain="toy")
    assert (await client.result(job))["scaled.x"].tolist() == [2, 6]
    with pytest.raises(FrameError, match="but it needs x"):
        await client.result(await client.submit(file.getvalue(), DOUBLE, chain="toy"))


async def test_wrong_input_raises_what_the_library_does(client):
    with pytest.raises(FrameError) as frame:
        await client.run(pd.DataFrame({"X": [1, np.nan]}), DOUBLE, chain="toy")
    with pytest.raises(SettingsError) as settings:
        await client.submit(b"x\n1", DOUBLE | {"file": {"length_unit": "inch"}}, chain="toy")
    assert (frame.value.column, frame.value.row, settings.value.field) == ("values.x", 1, "file.length_unit")


async def test_a_job_outlives_a_wait_until_it_is_cancelled(client, toy, tmp_path):
    job = await client.submit(VALUES, DOUBLE | {"gate": tmp_path / "gate"}, chain="toy")
    with pytest.raises(TimeoutError):
        await client.wait(job, 0.05)
    assert not (await client.job(job)).state.is_final
    assert (await client.cancel(job)).state == "cancelled"
    with pytest.raises(ServiceError, match="cancelled"):
        await client.result(job)
    await until(toy.has_idle_lanes)


def refilled(count, taken):
    values = np.empty(1)
    for number in range(count):
        values[0] = np.nan if number == 5 else number
        taken.append(number)
        yield {"values.x": values}


async def test_map_keeps_order_and_takes_few_frames_ahead(client):
    taken = []
    async with aclosing(client.map(refilled(100, taken), DOUBLE, chain="toy", in_flight=3)) as results:
        assert [(await anext(results))["scaled.x"][0] for _ in range(5)] == [0, 2, 4, 6, 8]
        with pytest.raises(FrameError):
            await anext(results)
    assert len(taken) == 8


async def test_the_sync_client_works_beside_a_running_loop(toy):
    with SyncClient(str(toy.http.base_url)) as client:
        assert client.result(client.submit(VALUES, DOUBLE, chain="toy"))["scaled.x"][1] == 2
        outcomes = list(client.try_map(refilled(7, []), DOUBLE, chain="toy"))
        unfinished = client.map(refilled(4, []), DOUBLE, chain="toy", in_flight=2)
        assert next(unfinished)["scaled.x"][0] == 0
    unfinished.close()
    assert isinstance(outcomes.pop(5), FrameError)
    assert [outcome["scaled.x"][0] for outcome in outcomes] == [0, 2, 4, 6, 8, 12]
    with pytest.raises(RuntimeError, match="closed"):
        client.ready()


@pytest.mark.parametrize("turns", range(12))
def test_the_sync_client_leaves_no_socket_open_however_far_a_call_has_come(turns):
    async def close_during_a_call(client, calls):
        calls.append(asyncio.create_task(client._client.ready()))
        for _ in range(turns):
            await asyncio.sleep(0)
        client._closing.set()

    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        warnings.catch_warnings(record=True, action="always") as seen,
    ):
        client = SyncClient(f"http://127.0.0.1:{silent.getsockname()[1]}")
        asyncio.run_coroutine_threadsafe(close_during_a_call(client, []), client._loop)
        client._thread.join()
        del client
        gc.collect()
    assert [str(warning.message) for warning in seen] == []


async def test_a_guarded_server_that_starts_fills_up_and_loses_its_worker(toy_env, tmp_path):
    env = toy_env | {"DRIFTLINE_TOKEN": "secret"}
    async with serving(tmp_path / "data", "--max-requests", "1", env=env, ready=False) as server:
        url = str(server.http.base_url)
        async with Client(url, token="secret") as client:
            frames = [{"values.x": np.full(100_000, number)} for number in range(2)]
            assert [result["scaled.x"][0] async for result in client.map(frames, DOUBLE, chain="toy")] == [0, 2]
            with pytest.raises(ServiceError, match="worker died"):
                await client.run(VALUES, DOUBLE | {"fault": "kill"}, chain="toy")
        (file := tmp_path / "e.csv").write_text("x\n1")
        (settings := tmp_path / "s.toml").write_text("factor = 2")
        command = ("submit", file, "--chain", "toy", "-s", settings, "-o", tmp_path / "r.npz", "--url", url)
        assert "set DRIFTLINE_TOKEN" in complaint(await driftline(*command))
        assert "Wrote 1 scaled" in (await driftline(*command, env=env)).stdout


async def test_a_submission_whose_answer_is_lost_makes_one_job(toy):
    """A relay drops the first answer."""
    connections = []

    async def pump(reader, writer, drop=False):
        while (data := await reader.read(1 << 16)) and not drop:
            writer.write(data)
        writer.close()

    async def relay(reader, writer):
        connections.append(asyncio.current_task())
        answers, server = await asyncio.open_connection(toy.http.base_url.host, toy.http.base_url.port)
        await asyncio.gather(pump(reader, server), pump(answers, writer, drop=len(connections) == 1))

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as listener:
        async with Client(f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}") as client:
            await client.wait(await client.submit(VALUES, DOUBLE, chain="toy", label="relayed"))
        await asyncio.gather(*connections)
    assert len(connections) == 2
    assert [job["label"] for job in (await toy.http.get("/v1/jobs")).json()["jobs"]].count("relayed") == 1


async def test_a_server_that_was_never_there_is_reported_at_once():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        async with Client(url := f"http://127.0.0.1:{closed.getsockname()[1]}") as client:
            with pytest.raises(UnreachableError, match=url):
                await client.ready()


async def test_submit_goes_on_past_a_bad_file(toy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"a.csv": "x\n1", "b.csv": "y\n1", "c.txt": "X\n3", "s.json": json.dumps(DOUBLE)}.items():
        (tmp_path / name).write_text(text)
    flags = ("--chain", "toy", "-s", "s.json", "-o", "out", "--url", toy.http.base_url)
    finished = await driftline("submit", "a.csv", "b.csv", "c.txt", *flags)
    assert (finished.returncode, finished.stderr.splitlines()[-1]) == (1, "driftline: 1 of 3 files failed: b.csv")
    assert "multiply" in finished.stdout
    with np.load("out/c.npz") as result:
        assert result["scaled.x"].tolist() == [6]
