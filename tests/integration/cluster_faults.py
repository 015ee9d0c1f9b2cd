"""Three nodes on three NATS servers, under load, while nodes die or stall and NATS loses its leader."""

import asyncio
import itertools
import random
import signal
from contextlib import AsyncExitStack, asynccontextmanager

from driftline_service.config import ClusterConfig
from driftline_service.jetstream.store import open_jetstream_store
from driftline_service.jobs.folder import DataFolder
from driftline_service.jobs.housekeeping import Housekeeping
from driftline_service.jobs.ledger import Ledger
from driftline_service.metrics import Metrics
from tests.integration.harness import serving, until
from tests.integration.kills import Load, Report, audit_files, audit_jobs, audit_log
from tests.support.nats import nats_servers

FAULTS = ("kill a node", "pause a node", "kill the leader")
NODES = ("a", "b", "c")
CLIENTS_PER_NODE = 3


class Farm:
    def __init__(self, start_node, brokers, chance, stack):
        self.load, self.report, self.nodes = Load(), Report(), {}
        self._start_node, self._brokers, self._chance, self._stack = start_node, brokers, chance, stack

    async def start(self, name):
        self.nodes[name] = await self._stack.enter_async_context(self._start_node(name))

    @asynccontextmanager
    async def under_load(self):
        clients = [asyncio.create_task(self.load.client(self.nodes[name])) for name in NODES * CLIENTS_PER_NODE]
        try:
            await self._get_through_jobs()
            yield
            await self._get_through_jobs()
        finally:
            for client in clients:
                client.cancel()
            endings = await asyncio.gather(*clients, return_exceptions=True)
            self.report.faults += [repr(ending) for ending in endings if isinstance(ending, Exception)]

    async def suffer(self, fault):
        victim, witness = self._chance.sample(NODES, 2)
        async with self.under_load():
            if fault == "kill the leader":
                await self._kill_leader(("records", "queue")[self.report.kills[fault] % 2])
            else:
                await self._lose_jobs(victim, self.nodes[witness], dies=fault == "kill a node")
        if fault == "kill a node":
            await self.start(victim)
        self.report.kills[fault] += 1

    async def _lose_jobs(self, name, witness, *, dies):
        """Stop the node at a moment when it runs jobs, and keep it away until other nodes have finished those."""
        process = self.nodes[name].process
        while True:
            process.send_signal(signal.SIGSTOP)
            try:
                await asyncio.sleep(0.3)
                running = (await witness.http.get("/v1/jobs", params={"state": "running"})).json()["jobs"]
                if held := [job["id"] for job in running if job["node"] == name]:
                    if dies:
                        process.kill()
                        await process.wait()
                    for job_id in held:
                        await witness.ended(f"/v1/jobs/{job_id}")
                    return
            finally:
                if process.returncode is None:
                    process.send_signal(signal.SIGCONT)
            await asyncio.sleep(self._chance.uniform(0.1, 0.5))

    async def _kill_leader(self, stream):
        async def followers(broker):
            return await asyncio.to_thread(broker.followers, f"{ClusterConfig.name}-{stream}")

        async def has_caught_up():
            await asyncio.sleep(0.5)
            reports = [await followers(broker) or [] for broker in self._brokers if broker is not leader]
            return any(peer["name"] == leader.name and peer["current"] for peers in reports for peer in peers)

        for leader in itertools.cycle(self._brokers):
            if await followers(leader):
                break
        leader.kill()
        await self._get_through_jobs()
        leader.start()
        await until(has_caught_up)

    async def _get_through_jobs(self):
        goal = len(self.load.first_endings) + self._chance.randint(15, 30)
        await until(lambda: len(self.load.first_endings) >= goal)


async def run_fault_rounds(env, folder, *, rounds, seed):
    """Each round has every fault once."""
    chance, data_dir = random.Random(seed), folder / "data"
    with nats_servers(folder, 3) as brokers, (folder / "log").open("a") as log:
        urls = [broker.url for broker in brokers]

        def start_node(name):
            flags = ["--nats", ",".join(urls), "--node", name, "--lease", "5", "--threads", "1", "--log-format", "json"]
            return serving(data_dir, *flags, env=env, stderr=log)

        async with AsyncExitStack() as stack:
            farm = Farm(start_node, brokers, chance, stack)
            await asyncio.gather(*map(farm.start, NODES))
            for _ in range(rounds):
                for fault in chance.sample(FAULTS, len(FAULTS)):
                    await farm.suffer(fault)
            await farm.load.finish(farm.nodes["a"])
            await audit_jobs(farm.nodes["b"], farm.load, farm.report)
        await _sweep(data_dir, urls)
    audit_files(data_dir, farm.report)
    audit_log(folder / "log", farm.report)
    return farm.report


async def _sweep(data_dir, urls):
    """What a node's start does once the files that kills have left are an hour old."""
    async with open_jetstream_store(data_dir, ClusterConfig(urls, "sweeper", lease_seconds=5)) as store:
        store.spare_file_seconds = 0
        await Housekeeping(Ledger(store, DataFolder(data_dir, free_bytes=0, keep_frames=True), Metrics()), None).sweep()
