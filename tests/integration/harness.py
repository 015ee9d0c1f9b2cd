"""Running the real command, and talking to it on loopback."""

import asyncio
import io
import json
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, CompletedProcess
from typing import Any

import httpx
import numpy as np

from driftline import __version__

COMMAND = (sys.executable, "-m", "driftline_service")
PATIENCE_SECONDS = 600
"""Only there to end a hung test. It leaves room for compiling every kernel."""

VALUES = {"values.x": np.arange(5.0)}


def toy_environment(site: Path) -> dict[str, str]:
    """An environment whose only chain is `toy`: its metadata comes first on the path, and hides the installed one."""
    metadata = site / f"driftline-{__version__}.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Name: driftline\nVersion: {__version__}\n")
    (metadata / "entry_points.txt").write_text("[driftline.chains]\ntoy = toy_chain:CHAIN\n")
    path = [metadata.parent, Path(__file__).parent / "plugin", *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}


def npz(columns: Mapping[str, Any], save: Callable[..., None] = np.savez) -> bytes:
    save(file := io.BytesIO(), **columns)
    return file.getvalue()


def columns_of(response: httpx.Response) -> dict[str, Any]:
    assert response.status_code == 200, response.text
    return dict(np.load(io.BytesIO(response.content)))


def problem_of(response: httpx.Response, status: int) -> dict[str, Any]:
    assert (response.status_code, response.headers["Content-Type"]) == (status, "application/problem+json")
    problem: dict[str, Any] = response.json()
    assert problem["status"] == status
    return problem


def form(frame: Mapping[str, Any] | bytes, settings: Mapping[str, Any], **fields: str) -> dict[str, Any]:
    file = frame if isinstance(frame, bytes) else npz(frame)
    return {"data": {"settings": json.dumps(settings, default=str), **fields}, "files": {"frame": file}}


def toy_form(frame: Mapping[str, Any] | bytes = VALUES, **settings: Any) -> dict[str, Any]:
    return form(frame, {"factor": 2} | settings, chain="toy")


def with_fields(request: dict[str, Any], **fields: object) -> dict[str, Any]:
    return request | {"data": request["data"] | fields}


async def until(condition: Callable[[], bool | Awaitable[bool]]) -> None:
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not (await met if isinstance(met := condition(), Awaitable) else met):  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@dataclass
class Server:
    process: asyncio.subprocess.Process
    http: httpx.AsyncClient
    data_dir: Path

    async def is_ready(self) -> bool:
        return (await self.http.get("/health/ready")).is_success

    async def device(self) -> dict[str, Any]:
        device: dict[str, Any] = (await self.http.get("/v1/devices")).json()["devices"][0]
        return device

    async def has_idle_lanes(self) -> bool:
        return (await self.device()).get("busy_lanes") == 0

    async def has_busy_lane(self) -> bool:
        return bool((await self.device()).get("busy_lanes"))

    async def submit(self, request: dict[str, Any]) -> str:
        """The new job's URL."""
        response = await self.http.post("/v1/jobs", **request)
        assert response.status_code == 202, response.text
        return response.headers["Location"]

    async def hold_lanes(self, folder: Path) -> list[Path]:
        """Fill both lanes with jobs, which end when the files that this returns are removed."""
        gates = [folder / "first", folder / "second"]
        for gate in gates:
            await self.submit(toy_form(gate=gate))
            await until(gate.exists)
        return gates

    async def ended(self, job: str) -> dict[str, Any]:
        record: dict[str, Any] = (await self.http.get(job, params={"wait": PATIENCE_SECONDS})).json()
        return record


@asynccontextmanager
async def serving(
    data_dir: Path, *flags: str, env: Mapping[str, str] | None = None, ready: bool = True, **options: Any
) -> AsyncIterator[Server]:
    """`options` are those of `subprocess.Popen`."""
    command = [*COMMAND, "serve", "--port", "0", "--threads", "2", "--data-dir", data_dir, *flags]
    process = await asyncio.create_subprocess_exec(*command, env=env, stdout=PIPE, **options)
    try:
        assert process.stdout
        url = (await process.stdout.readline()).decode().split()[-1]
        async with httpx.AsyncClient(base_url=url, timeout=PATIENCE_SECONDS, trust_env=False) as http:
            server = Server(process, http, data_dir)
            if ready:
                await until(server.is_ready)
            yield server
    finally:
        if process.returncode is None:
            process.terminate()
        await process.communicate()


async def events_of(response: httpx.Response) -> AsyncIterator[tuple[str, Any]]:
    assert response.headers["Content-Type"].startswith("text/event-stream")
    async for line in response.aiter_lines():
        if line.startswith("event: "):
            name = line.removeprefix("event: ")
        elif line.startswith("data: "):
            yield name, json.loads(line.removeprefix("data: "))


def request_bytes(server: Server, path: str, request: dict[str, Any]) -> bytes:
    built = server.http.build_request("POST", path, **request)
    head = b"".join(b"%b: %b\r\n" % header for header in built.headers.raw)
    return b"POST %b HTTP/1.1\r\n%b\r\n%b" % (path.encode(), head, built.read())


@asynccontextmanager
async def raw_request(server: Server, data: bytes) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    reader, writer = await asyncio.open_connection(server.http.base_url.host, server.http.base_url.port)
    try:
        writer.write(data)
        yield reader, writer
    finally:
        writer.transport.abort()


async def driftline(*arguments: object, env: Mapping[str, str] | None = None) -> CompletedProcess[str]:
    process = await asyncio.create_subprocess_exec(*COMMAND, *map(str, arguments), env=env, stdout=PIPE, stderr=PIPE)
    stdout, stderr = await process.communicate()
    return CompletedProcess([], await process.wait(), stdout.decode(), stderr.decode())


def complaint(finished: CompletedProcess[str]) -> str:
    """The one line that a refused command prints."""
    assert finished.returncode in (1, 2)
    (line,) = finished.stderr.splitlines()
    return line
