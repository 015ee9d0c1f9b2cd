"""A frame's memory is freed when its request ends, in whatever way, and without the help of the garbage collector."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from tests.integration.harness import npz, raw_request, request_bytes, serving, toy_form, until, with_fields

FRAME = npz({"values.x": np.zeros(3 << 18, np.float32)})
"""Larger than what this server keeps between requests."""


@pytest.fixture(scope="module")
async def server(toy_env, tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    (folder / "sitecustomize.py").write_text("import gc\ngc.disable()\n")
    env = toy_env | {"PYTHONPATH": f"{folder}{os.pathsep}{toy_env['PYTHONPATH']}"}
    async with serving(folder / "data", "--max-memory-mib", "4", env=env) as server:
        yield server


def holds_shared_memory(pid):
    links = []
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            links.append(str(path.readlink()))
    return any("memfd:driftline" in link for link in links)


async def until_freed(server):
    async with asyncio.timeout(10):
        for pid in (server.process.pid, (await server.device())["pid"]):
            await until(lambda pid=pid: not holds_shared_memory(pid))


ENDINGS = {
    "a result": toy_form(FRAME),
    "a damaged frame": toy_form(FRAME[:-50]),
    "a cut form": {
        "content": b'--b\r\nContent-Disposition: form-data; name="frame"\r\n\r\n' + FRAME,
        "headers": {"Content-Type": "multipart/form-data; boundary=b"},
    },
    "a bad value": toy_form({"values.x": np.full(3 << 18, np.nan, np.float32)}),
    "a bad setting": toy_form(FRAME, speed=1),
    "a bad field": with_fields(toy_form(FRAME), priority=9),
    "a failing step": toy_form(FRAME, fault="raise"),
    "a timeout": with_fields(toy_form(FRAME, pause=60), timeout=0.2),
}


@pytest.mark.parametrize("path", ["/v1/run", "/v1/jobs"])
@pytest.mark.parametrize("ending", ENDINGS)
async def test_after(server, path, ending):
    response = await server.http.post(path, **ENDINGS[ending])
    assert response.status_code not in (413, 429, 503)
    if response.status_code == 202:
        await server.ended(response.headers["Location"])
    await until_freed(server)


@pytest.mark.parametrize("sent", [slice(None), slice(-50)], ids=["all", "part"])
async def test_after_a_client_has_left(server, sent):
    async with raw_request(server, request_bytes(server, "/v1/run", toy_form(FRAME, pause=60))[sent]) as (_, writer):
        await writer.drain()
        await until(lambda: holds_shared_memory(server.process.pid))
        await asyncio.sleep(0.2)
    await until_freed(server)


async def test_after_a_worker_has_died(server):
    assert (await server.http.post("/v1/run", **toy_form(FRAME, fault="kill"))).status_code == 503
    await until(server.is_ready)
    await until_freed(server)
