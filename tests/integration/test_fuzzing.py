"""No request, however odd, gets a 5xx or harms the server."""

import asyncio
import os
import resource
import sys
from subprocess import PIPE, STDOUT

import numpy as np
import pytest

from tests.integration.harness import PATIENCE_SECONDS, VALUES, npz, request_bytes, serving, toy_form

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 10))
MEMORY_CAP_BYTES = 2 << 30


@pytest.fixture(scope="module")
async def capped(toy_env, tmp_path_factory):
    async with serving(tmp_path_factory.mktemp("capped"), "--max-memory-mib", "64", env=toy_env) as server:
        worker = (await server.device())["pid"]
        for pid in (server.process.pid, worker):
            resource.prlimit(pid, resource.RLIMIT_DATA, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
        yield server
        assert (await server.device())["pid"] == worker


async def test_schemathesis_finds_no_fault(capped, tmp_path):
    await capped.ended(await capped.submit(toy_form()))
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{capped.http.base_url}/openapi.json"),
        *("--checks", "not_a_server_error,response_schema_conformance", "--phases", "coverage,fuzzing"),
        *("--exclude-path", "/v1/events", "--max-examples", str(EXAMPLES), "--seed", "1", "--request-timeout", "60"),
        cwd=tmp_path,
        env=os.environ | {"NO_PROXY": "127.0.0.1"},
        stdout=PIPE,
        stderr=STDOUT,
    )
    async with asyncio.timeout(PATIENCE_SECONDS):
        output, _ = await process.communicate()
    assert process.returncode == 0, output.decode()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("target", ["POST /v1/run", "POST /v1/jobs", "PUT /v1/calibrations/fuzzed"])
async def test_a_damaged_body_is_refused_or_works(capped, save, target):
    method, path = target.split()
    chance, body, headers = np.random.default_rng(1), npz(VALUES, save), {}
    if method == "POST":
        headers = {"Content-Type": "multipart/form-data; boundary=edge"}
        body = request_bytes(capped, path, toy_form(body) | {"headers": headers}).partition(b"\r\n\r\n")[2]
    statuses = set()
    for _ in range(6 * EXAMPLES):
        damaged = bytearray(body)
        for place in chance.integers(len(body), size=chance.integers(1, 4)):
            filling = chance.choice([b"\xff" * 4, b"\x01", b"9", chance.bytes(2)])
            damaged[place : place + len(filling)] = filling
        statuses.add((await capped.http.request(method, path, content=bytes(damaged), headers=headers)).status_code)
    assert 422 in statuses
    assert max(statuses) < 500
