"""What a stored job costs a cluster: messages, bytes and CPU time, on three NATS servers.

python -m benchmarks.cluster_costs

It takes no wall-clock time into account, so the machine need not be idle.
"""

import asyncio
import os
import resource
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.service_rate import cpu_seconds
from driftline_service.config import ClusterConfig
from driftline_service.jetstream.index import Index, Summary
from driftline_service.jetstream.store import open_jetstream_store
from tests.integration.harness import serving, toy_environment, toy_form
from tests.support.nats import nats_servers

JOBS, CLIENTS, INDEXED = 1000, 8, 100_000
LARGE_JOBS, LARGE_VALUES = 16, 16_000_000


def readings(node, brokers):
    links = [link for broker in brokers for link in broker.report("connz")["connections"]]
    return Counter(
        {
            "messages from the node": sum(link["in_msgs"] for link in links),
            "messages to the node": sum(link["out_msgs"] for link in links),
            "bytes from the node": sum(link["in_bytes"] for link in links),
            "bytes to the node": sum(link["out_bytes"] for link in links),
            "bytes kept by each NATS server": max(broker.report("jsz")["bytes"] for broker in brokers),
            "CPU ms of the node's server process": 1000 * cpu_seconds([node.process.pid]),
            "CPU ms of the three NATS servers": 1000 * cpu_seconds([broker.process.pid for broker in brokers]),
        }
    )


async def cpu_ms_per_gb(node):
    """From the upload through the check and the files to the download, with a result as large as the frame."""
    request, marks = toy_form({"values.x": np.ones(LARGE_VALUES, np.float32)}), []
    for _ in range(LARGE_JOBS + 1):  # The first one grows the buffers.
        await node.ended(job := await node.submit(request))
        (await node.http.get(f"{job}/result")).raise_for_status()
        await node.http.delete(job)
        marks.append(cpu_seconds([node.process.pid]))
    return 1000 * (marks[-1] - marks[0]) / (LARGE_JOBS * LARGE_VALUES * 4e-9)


async def measure(folder, brokers):
    async def client():
        for _ in range(JOBS // CLIENTS):
            assert (await node.ended(await node.submit(toy_form())))["state"] == "done"

    urls = [broker.url for broker in brokers]
    with (folder / "log").open("w") as log:
        async with serving(folder / "data", "--nats", ",".join(urls), env=toy_environment(folder), stderr=log) as node:
            before = readings(node, brokers)
            await asyncio.gather(*(client() for _ in range(CLIENTS)))
            costs = readings(node, brokers) - before
            print(f"For each GB of frames\n{await cpu_ms_per_gb(node):10.2f}  CPU ms of the node's server process")
    start = time.process_time()
    async with open_jetstream_store(folder / "data", ClusterConfig(urls, "newcomer")):
        costs["CPU ms for another node to index one record"] = 1000 * (time.process_time() - start)
    return costs


def index_bytes_per_job():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    index, before = Index(), resident()
    for number in range(INDEXED):
        job_id = os.urandom(16).hex()
        index.note(job_id, number, Summary("done", f"{number:020}-{job_id}", ended_at=time.time()))
    return (resident() - before) / INDEXED


def main() -> None:
    index_bytes = index_bytes_per_job()
    with tempfile.TemporaryDirectory() as name, nats_servers(Path(name), 3) as brokers:
        costs = asyncio.run(measure(Path(name), brokers))
    print(f"For each job\n{index_bytes:10.2f}  bytes in each node's index")
    for what, total in costs.items():
        print(f"{total / JOBS:10.2f}  {what}")


if __name__ == "__main__":
    main()
