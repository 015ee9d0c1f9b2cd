"""A continuous frame, alone and repeated in time: speed and memory for each cluster, and the gain from threads.

The times mean something only on an idle machine. Run: python benchmarks/long_frames.py
"""

import argparse
import asyncio
import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from driftline import Engine
from driftline.tpc.simulation import simulate

TIME_BINS = 2000
ROUNDS = 7


def simulated() -> dict:
    """In order of sector and row, as a detector's read-out gives it."""
    frame = simulate("pbpb", multiplicity=580, time_bins=TIME_BINS, collisions=15).frame
    order = np.lexsort((frame["clusters.row"], frame["clusters.sector"]))
    return {name: column[order] for name, column in frame.items()}


def repeated(frame: dict, copies: int) -> tuple[dict, dict]:
    long = {name: np.repeat(column, copies) for name, column in frame.items()} if copies > 1 else frame
    long["clusters.time"].reshape(-1, copies)[:] += np.arange(copies, dtype=np.float32) * TIME_BINS
    readout = {"mode": "continuous", "time_bins": copies * TIME_BINS}
    return long, {"detector": {"geometry": "alice-run3", "bz": 0.5}, "readout": readout}


async def ns_per_cluster(engine: Engine, frame: dict, settings: dict) -> float:
    start = time.perf_counter()
    await engine.run(frame, settings)
    return 1e9 * (time.perf_counter() - start) / len(frame["clusters.time"])


async def compare(frame: dict, copies: int) -> None:
    """The cases take turns, so that a machine whose speed drifts treats them alike."""
    short, long = repeated(frame, 1), repeated(frame, copies)
    async with Engine(threads=1) as one, Engine() as many:
        cases = (one, short), (many, short), (many, long)
        rounds = [[await ns_per_cluster(engine, *job) for engine, job in cases] for _ in range(ROUNDS)]
        for (engine, job), times in zip(cases, zip(*rounds, strict=True), strict=True):
            about = f"{len(job[0]['clusters.time']):,} clusters on {engine.describe()['threads']} threads"
            print(f"{about}: {statistics.median(times):.0f} ns a cluster")
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"The process peaked at {peak / len(long[0]['clusters.time']):.0f} bytes for each cluster of the long frame,")
    print("with both frames, both engines and the result")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=10)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as elsewhere:  # its memory must not count
        frame = elsewhere.submit(simulated).result()
    asyncio.run(compare(frame, parser.parse_args().copies))


if __name__ == "__main__":
    main()
