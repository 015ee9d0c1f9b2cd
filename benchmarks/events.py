"""Many pp events in one frame: the tracks beside those of each event alone, the time, and the vertices.

The times mean something only on an idle machine. Run: python benchmarks/events.py
"""

import argparse
import asyncio
import time
from collections import Counter

import numpy as np

from driftline import Engine, Result
from driftline.tpc.quality import report
from driftline.tpc.simulation import Simulation, simulate

MAX_TIME_RATIO = 1.3
MIN_VERTEX_EFFICIENCY = 0.95


def tracks_of(result: Result, frame_row: np.ndarray) -> tuple[Counter, Counter]:
    """Each track as its hits, and as its hits with the bytes of its fit. `frame_row` renumbers the clusters."""
    starts = np.searchsorted(result["hits.track"], np.arange(len(result["tracks.x"])))
    hits = [part.tobytes() for part in np.split(frame_row[result["hits.cluster"]], starts)[1:]]
    fits = np.column_stack(
        [result[name] for name in sorted(result) if name.startswith("tracks.") and name != "tracks.event"]
    )
    return Counter(hits), Counter(zip(hits, map(np.ndarray.tobytes, fits), strict=True))


async def compare_tracks(engine: Engine, pp: Simulation) -> None:
    event = pp.frame["clusters.event"]
    rows = np.arange(len(event))
    hits, fits = tracks_of(await engine.run(pp.frame, pp.settings), rows)
    hits_alone, fits_alone = Counter(), Counter()
    for own in np.split(rows, np.flatnonzero(np.diff(event)) + 1):
        frame = {name: column[own] for name, column in pp.frame.items() if name != "clusters.event"}
        own_hits, own_fits = tracks_of(await engine.run(frame, pp.settings), own)
        hits_alone.update(own_hits)
        fits_alone.update(own_fits)
    print(f"Tracks: {hits.total():,} in one frame, {hits_alone.total():,} one by one")
    print(f"  with the same hits: {(hits & hits_alone).total():,}; and the same fit: {(fits & fits_alone).total():,}")


async def nanoseconds_per_cluster(engine: Engine, simulation: Simulation, repeats: int) -> np.ndarray:
    """The least wall-clock and CPU time, after a run that allocates the memory."""
    times = []
    for _ in range(1 + repeats):
        start = np.array([time.perf_counter(), time.process_time()])
        await engine.run(simulation.frame, simulation.settings)
        times.append([time.perf_counter(), time.process_time()] - start)
    return 1e9 * np.min(times[1:], axis=0) / len(simulation.frame["clusters.row"])


async def compare_times(engine: Engine, pp: Simulation, pbpb: Simulation, repeats: int) -> None:
    small, large = [await nanoseconds_per_cluster(engine, each, repeats) for each in (pp, pbpb)]
    for clock, of_pp, of_pbpb in zip(("Wall-clock", "CPU"), small, large, strict=True):
        print(
            f"{clock} time per cluster: pp {of_pp:.0f} ns, central Pb-Pb {of_pbpb:.0f} ns, "
            f"ratio {of_pp / of_pbpb:.2f} (goal: at most {MAX_TIME_RATIO})"
        )


async def count_vertices(engine: Engine, pp: Simulation) -> None:
    result = await engine.run(pp.frame, pp.settings | {"outputs": ["tracks", "hits", "vertices"]})
    vertices = report(pp.truth, result).vertices
    print(
        f"Vertices: {vertices.efficiency:.1%} of {vertices.n_findable:,} collisions with five or more tracks "
        f"(goal: {MIN_VERTEX_EFFICIENCY:.0%}); fakes {vertices.fake_rate:.1%}, clones {vertices.clone_rate:.1%}, "
        f"z resolution {vertices.residuals['z'].width:.3f} cm"
    )


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, help="(default: one a core)")
    arguments = parser.parse_args()
    pp = simulate("pp", seed=arguments.seed, events=arguments.events)
    print(f"{arguments.events:,} pp events with {len(pp.frame['clusters.row']):,} clusters")
    async with Engine(threads=arguments.threads) as engine:
        await compare_tracks(engine, pp)
        await compare_times(engine, pp, simulate("pbpb", seed=arguments.seed), arguments.repeats)
        await count_vertices(engine, pp)


if __name__ == "__main__":
    asyncio.run(main())
