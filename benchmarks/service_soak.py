"""Do memory, file descriptors and shared memory stay flat over many mixed jobs? Does a frame over 2 GiB work?

python -m benchmarks.service_soak --jobs 20000 --huge-mib 2200

The huge frame needs about four times its size in memory; 0 leaves it out.
"""

import argparse
import asyncio
import random
import re
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

from driftline.frames.npz import read_npz
from tests.integration.harness import (
    Server,
    npz,
    raw_request,
    request_bytes,
    serving,
    toy_environment,
    toy_form,
    until,
    with_fields,
)

CLIENTS = 6
MIB = 1 << 20
SHARES = {
    "run": 30,
    "calibrated run": 5,
    "refused run": 5,
    "timed out run": 5,
    "left during the upload": 5,
    "left during the run": 10,
    "job": 20,
    "cancelled job": 10,
    "deleted job": 5,
    "left the events": 5,
}


async def one_job(server: Server, kind: str, chance: random.Random) -> None:
    http, values = server.http, np.arange(int(10 ** chance.uniform(0, 5.5)), dtype=np.float32)
    pause = chance.uniform(0, 0.01) if kind.split()[0] in ("timed", "left", "cancelled", "deleted") else 0
    request = toy_form(b"damaged" if kind == "refused run" else {"values.x": values}, pause=pause)
    match kind:
        case "run" | "calibrated run":
            if kind == "calibrated run":
                await http.put("/v1/calibrations/soak", content=npz({"gain": 1}))
                request = with_fields(request, calibration="soak")
            assert np.array_equal(read_npz((await http.post("/v1/run", **request)).content)["scaled.x"], 2 * values)
        case "refused run":
            assert (await http.post("/v1/run", **request)).status_code == 422
        case "timed out run":
            assert (await http.post("/v1/run", **with_fields(request, timeout=0.003))).status_code in (200, 408)
        case "left during the upload" | "left during the run":
            data = request_bytes(server, "/v1/run", request)
            async with raw_request(server, data if kind.endswith("run") else data[:-50]):
                await asyncio.sleep(chance.uniform(0, 0.01))
        case _:
            job = await server.submit(request)
            if kind == "job":
                await server.ended(job)
                assert np.array_equal(read_npz((await http.get(f"{job}/result")).content)["scaled.x"], 2 * values)
            elif kind == "left the events":
                async with http.stream("GET", chance.choice([f"{job}/events", "/v1/events"])):
                    pass
            else:
                await asyncio.sleep(chance.uniform(0, 0.01))
            if kind == "cancelled job":
                assert (await http.post(f"{job}/cancel")).json()["state"] in ("cancelled", "done")
            assert (await http.delete(job)).status_code == 204


def holdings(pid: int) -> str:
    """Private memory in MiB, descriptors, and shared memory in MiB."""
    private_kib = re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    descriptors, shared = list(Path(f"/proc/{pid}/fd").iterdir()), {}
    for path in descriptors:
        with suppress(FileNotFoundError):
            if "memfd:" in str(path.readlink()):
                shared[path.stat().st_ino] = 512 * path.stat().st_blocks
    return f"{int(private_kib) / 1024:10.1f} {len(descriptors):5} {sum(shared.values()) / MIB:7.1f}"


async def soak(server: Server, jobs: int) -> None:
    async def client() -> None:
        for kind in batch:
            await one_job(server, kind, chance)
            done[kind] += 1

    chance, done, worker = random.Random(1), Counter[str](), (await server.device())["pid"]
    print(f"{'jobs':>6} {'server MiB':>10} {'fds':>5} {'shared':>7} {'worker MiB':>10} {'fds':>5} {'shared':>7} files")
    for _ in range(10):
        batch = iter(chance.choices(list(SHARES), list(SHARES.values()), k=jobs // 10))
        await asyncio.gather(*(client() for _ in range(CLIENTS)))
        await asyncio.sleep(0.5)
        await until(server.has_idle_lanes)
        files = len([*server.data_dir.glob("frames/*"), *server.data_dir.glob("results/*")])
        print(f"{done.total():6} {holdings(server.process.pid)} {holdings(worker)} {files:5}", flush=True)
    print(*(f"{count} {kind}" for kind, count in done.most_common()), sep=", ")
    print("restarts:", (await server.device())["restarts"], (await server.http.get("/v1/status")).json())


async def huge_frame(server: Server, size: int, folder: Path) -> None:
    frame, result, period = folder / "frame.npz", folder / "result.npz", np.arange(1021.0)
    np.savez(frame, **{"values.x": np.tile(period, size // period.nbytes)})
    for path in ("/v1/run", "/v1/jobs"):
        with frame.open("rb") as file:
            request = toy_form() | {"files": {"frame": file}}
            if path == "/v1/jobs":
                await server.ended(job := await server.submit(request))
            call = server.http.stream("GET", f"{job}/result") if path == "/v1/jobs" else None
            async with call or server.http.stream("POST", path, **request) as response:
                response.raise_for_status()
                with result.open("wb") as output:
                    async for piece in response.aiter_raw():
                        output.write(piece)
        scaled = read_npz(np.memmap(result, mode="r").data)["scaled.x"].reshape(size // period.nbytes, -1)
        print(f"{path}: {frame.stat().st_size / MIB:.0f} MiB, result right: {bool((scaled == 2 * period).all())}")
        del scaled


async def main(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name, (folder := Path(name)).joinpath("log").open("w") as log:
        flags = "--max-memory-mib", "8192"
        async with serving(folder / "data", *flags, env=toy_environment(folder), stderr=log) as server:
            if arguments.jobs:
                await soak(server, arguments.jobs)
            if arguments.huge_mib:
                await huge_frame(server, arguments.huge_mib * MIB, folder)
        complaints = [line for line in (folder / "log").read_text().splitlines() if " INFO " not in line]
        print(f"{len(complaints)} lines of complaint in the log", *complaints[:40], sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=20_000)
    parser.add_argument("--huge-mib", type=int, default=2200)
    asyncio.run(main(parser.parse_args()))
