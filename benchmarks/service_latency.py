"""How fast do health and status calls answer while a large frame is uploaded, checked, stored and reconstructed?

python -m benchmarks.service_latency

The times mean something only on an idle machine.
"""

import argparse
import asyncio
import http.client
import itertools
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from driftline.tpc.simulation import simulate
from tests.integration.harness import form, serving, until


def probe(port: int, paths: list[str], running: Path) -> dict[str, list[float]]:
    """In a process of its own, so that the uploads do not delay it."""
    connection, times = http.client.HTTPConnection("127.0.0.1", port), defaultdict(list)
    running.touch()
    for path in itertools.takewhile(lambda _: running.exists(), itertools.cycle(paths)):
        start = time.perf_counter()
        connection.request("GET", path)
        response = connection.getresponse()
        response.read()
        times[path].append(1000 * (time.perf_counter() - start))
        assert response.status == 200
        time.sleep(0.003)
    return times


async def measure(folder: Path, events: int, repeats: int) -> None:
    event = simulate("pbpb", seed=1)
    frame = {name: np.tile(column, events) for name, column in event.frame.items()}
    frame["clusters.event"] = np.arange(events, dtype=np.int32).repeat(len(event.frame["clusters.row"]))
    request, running = form(frame, event.settings), folder / "running"
    print(f"{len(frame['clusters.event']):,} clusters, {len(request['files']['frame']) >> 20} MiB")
    async with serving(folder / "data") as server:
        await server.ended(job := await server.submit(form(event.frame, event.settings)))
        paths = ["/health/live", "/health/ready", "/v1/devices", "/v1/status", job]
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            probing = pool.submit(probe, server.http.base_url.port, paths, running)
            await until(running.exists)
            try:
                for _ in range(repeats):
                    assert (await server.http.post("/v1/run", **request)).is_success
                    assert (await server.ended(await server.submit(request)))["state"] == "done"
            finally:
                running.unlink()
    print(f"{'ms':16} {'calls':>6} {'median':>7} {'99 %':>7} {'max':>7}")
    for path, times in probing.result().items():
        print(f"{path[:16]:16} {len(times):6}", *(f"{ms:7.1f}" for ms in np.percentile(times, [50, 99, 100])))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=8, help="central Pb-Pb collisions in the frame")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        asyncio.run(measure(Path(name), arguments.events, arguments.repeats))
