"""Each feature of the TPC chain through the library, HTTP and the CLI, on a small and a large simulated frame.

The times mean something only on an idle machine. Run: make bench
"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from driftline import Calibration, Engine
from driftline.tpc.simulation import simulate
from driftline_service import Client
from driftline_service.client.local import local_server

IN_FLIGHT = 2
ROUNDS = 3
ROUND_SECONDS = 0.5
FLAWS = {"gain_spread": 0.1, "distortion": 1.0, "field_variation": 0.03}
SMALL, LARGE = {"collision": "pp"}, {"collision": "pbpb"}


@dataclass(frozen=True)
class Feature:
    small: dict
    large: dict
    outputs: tuple[str, ...] = ()
    from_compressed: bool = False


def alike(**options) -> tuple[dict, dict]:
    return SMALL | options, LARGE | options


FEATURES = {
    "clusters": Feature(*alike()),
    "points": Feature(*alike(table="points")),
    "digits": Feature(*alike(table="digits")),
    "continuous": Feature(SMALL | {"time_bins": 600, "collisions": 2}, SMALL | {"time_bins": 4500, "collisions": 400}),
    "events and vertices": Feature(SMALL | {"events": 2}, SMALL | {"events": 400}, ("tracks", "hits", "vertices")),
    "calibrated": Feature(*alike(imperfections=FLAWS)),
    "to compressed": Feature(*alike(), ("compressed",)),
    "from compressed": Feature(*alike(), from_compressed=True),
}


@dataclass
class Job:
    frame: dict
    settings: dict
    rows: int
    calibration: dict = field(default_factory=dict)


async def prepare(engine: Engine, feature: Feature, options: dict, seed: int) -> Job:
    made = simulate(seed=seed, **options)
    settings = made.settings | ({"outputs": feature.outputs} if feature.outputs else {})
    job = Job(made.frame, settings, len(next(iter(made.frame.values()))), made.calibration)
    if feature.from_compressed:
        packed = await engine.run(job.frame, settings | {"outputs": ["compressed"]})
        job.frame = {"compressed.bytes": packed["compressed.bytes"]}
    return job


async def seconds_per_frame(run) -> float:
    """The best round, with the pipeline kept full."""

    async def lane(until: float) -> int:
        done = 0
        while not done or time.perf_counter() < until:
            await run()
            done += 1
        return done

    rounds = []
    for _ in range(1 + ROUNDS):
        start = time.perf_counter()
        done = await asyncio.gather(*(lane(start + ROUND_SECONDS) for _ in range(IN_FLIGHT)))
        rounds.append((time.perf_counter() - start) / sum(done))
    return min(rounds[1:])


async def through_library(engine: Engine, job: Job) -> float:
    calibration = Calibration("bench", job.calibration)
    return await seconds_per_frame(lambda: engine.run(job.frame, job.settings, calibration=calibration))


async def through_http(client: Client, job: Job) -> float:
    named = {"calibration": await client.put_calibration("bench", job.calibration)} if job.calibration else {}
    return await seconds_per_frame(lambda: client.run(job.frame, job.settings, **named))


def through_cli(job: Job) -> float:
    """One frame, with the start of Python and the reading and writing of files."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "frame.npz"), **job.frame)
        np.savez(Path(folder, "calibration.npz"), **job.calibration)
        Path(folder, "settings.json").write_text(json.dumps(job.settings))
        command = [
            sys.executable,
            "-m",
            "driftline_service",
            "run",
            "frame.npz",
            "-s",
            "settings.json",
            "-o",
            "out.npz",
        ]
        command += ["--calibration", "calibration.npz"] if job.calibration else []
        times = []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
    return min(times)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=FEATURES, action="append")
    arguments = parser.parse_args()
    print("| Feature | Rows | Library, ms | HTTP, ms | CLI, ms |\n|---|--:|--:|--:|--:|")
    with local_server() as url:
        async with Engine() as engine, Client(url, token="") as client:
            await client.ready()
            for name in arguments.only or FEATURES:
                for options in (FEATURES[name].small, FEATURES[name].large):
                    job = await prepare(engine, FEATURES[name], options, arguments.seed)
                    times = await through_library(engine, job), await through_http(client, job), through_cli(job)
                    print(f"| {name} | {job.rows:,} |", *(f"{1e3 * each:.1f} |" for each in times), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
