"""The rate of stored jobs on two one-thread nodes against one, each pinned to a core. It needs an idle machine.

python -m benchmarks.cluster_scaling

A job's time includes its upload, its check and its files. NATS and the client share the machine with the nodes.
So may a virtual disk, whose work shows as stolen time: `--folder /dev/shm` measures without one.
"""

import argparse
import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.gpu import long_frame
from tests.integration.harness import form, raw_request, request_bytes, serving, toy_environment, toy_form
from tests.support.nats import nats_servers

CLIENTS_PER_NODE = 4
GOAL = 1.8


async def run_jobs(nodes, request, count):
    """Jobs a second. The request is sent from a file with no copy, so that the client leaves the cores to the nodes."""
    turns, loop = iter(range(count)), asyncio.get_running_loop()

    async def client(node):
        for _ in turns:
            async with raw_request(node, b"") as (reader, writer):
                await loop.sendfile(writer.transport, encoded)
                head = await reader.readuntil(b"\r\n\r\n")
                assert head.startswith(b"HTTP/1.1 202"), head
                job = "/v1/jobs/" + json.loads(await reader.readuntil(b"}"))["id"]
            assert (record := await node.ended(job))["state"] == "done", record
            await node.http.delete(job)

    with tempfile.TemporaryFile() as encoded:
        encoded.write(request_bytes(nodes[0], "/v1/jobs", request))
        encoded.flush()
        start = time.perf_counter()
        await asyncio.gather(*map(client, nodes * CLIENTS_PER_NODE))
        return count / (time.perf_counter() - start)


def stolen_seconds():
    """What a hypervisor has kept from this machine's cores: the eighth figure of /proc/stat."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


async def rate_on(cores, start_node, request, jobs):
    async with AsyncExitStack() as stack:
        pins = [partial(os.sched_setaffinity, 0, [core]) for core in cores]
        nodes = [await stack.enter_async_context(start_node(preexec_fn=pin)) for pin in pins]
        await run_jobs(nodes, request, CLIENTS_PER_NODE * len(nodes))  # Lanes and buffers grow to their size.
        before, rate = stolen_seconds(), await run_jobs(nodes, request, count := jobs * len(nodes))
        print(
            f"{len(nodes)} node(s): {rate:.2f} jobs/s, {1e3 * (stolen_seconds() - before) / count:.0f} ms stolen a job"
        )
        return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=32, help="for each node in a round")
    parser.add_argument("--clusters", type=float, default=3e6, help="in a continuous Pb-Pb frame")
    parser.add_argument("--folder", help="where the shared folder and NATS's files go")
    parser.add_argument("--toy", action="store_true", help="a trivial chain on 16 MB instead of the TPC chain")
    arguments = parser.parse_args()
    cores, ratios = sorted(os.sched_getaffinity(0))[:2], []
    with tempfile.TemporaryDirectory(dir=arguments.folder) as name, nats_servers(folder := Path(name)) as (broker,):
        if arguments.toy:
            request, env = toy_form({"values.x": np.ones(4_000_000, np.float32)}), toy_environment(folder)
        else:
            request, env = form(*long_frame(arguments.clusters)), None
        print(f"frame of {len(request['files']['frame']) / 1e6:.0f} MB, cores {cores}")
        with (folder / "log").open("w") as log:
            start = partial(serving, folder / "data", "--nats", broker.url, "--threads", "1", env=env, stderr=log)
            for _ in range(arguments.rounds):
                one, two = (asyncio.run(rate_on(cores[:count], start, request, arguments.jobs)) for count in (1, 2))
                ratios.append(two / one)
                print(f"{two / one:.2f}x", flush=True)
    print(f"median {statistics.median(ratios):.2f}x; the goal is {GOAL}x")
    sys.exit(statistics.median(ratios) < GOAL)


if __name__ == "__main__":
    main()
