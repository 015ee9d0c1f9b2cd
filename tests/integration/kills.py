"""Rounds of SIGKILL to a server or its worker under load, and an audit of every job that was accepted."""

import asyncio
import itertools
import json
import os
import random
import signal
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import httpx
import numpy as np

from driftline_service.jobs.folder import CLUSTER_MARK
from driftline_service.jobs.transitions import MAX_INTERRUPTIONS
from tests.integration.harness import columns_of, toy_form, until

CLIENTS = 4


@dataclass
class Report:
    kills: Counter = field(default_factory=Counter)
    accepted: int = 0
    run_again: int = 0
    most_attempts: int = 0
    faults: list[str] = field(default_factory=list)


def values_of(number):
    return np.arange(1 + number * 7919 % 50_000, dtype=np.float32)


class Load:
    """Clients that wait for every other job, and send a submission again until it is answered."""

    def __init__(self):
        self.accepted = {}
        self.first_endings = {}
        self._numbers = itertools.count()
        self._unanswered = []

    async def client(self, server):
        with suppress(httpx.TransportError):
            while True:
                number = self._unanswered.pop() if self._unanswered else next(self._numbers)
                job = await self._submit(server, number)
                if number % 2 and (record := await server.ended(job))["ended_at"]:
                    self.first_endings[job] = record

    async def finish(self, server):
        while self._unanswered:
            await self._submit(server, self._unanswered.pop())

    async def _submit(self, server, number):
        request = toy_form({"values.x": values_of(number)}, factor=number, pause=0.01 * (number % 4))
        try:
            job = await server.submit(request | {"headers": {"Idempotency-Key": str(number)}})
        except BaseException:
            self._unanswered.append(number)
            raise
        self.accepted[job] = number
        return job


async def run_kill_rounds(start_node, folder, *, rounds, seed):
    chance, load, report = random.Random(seed), Load(), Report()
    victims = chance.sample(["server", "worker"] * rounds, 2 * rounds)[:rounds]
    with (folder / "log").open("w") as log:
        while victims:
            async with start_node(folder / "data", "--log-format", "json", stderr=log) as server:
                clients = [asyncio.create_task(load.client(server)) for _ in range(CLIENTS)]
                while victims and server.process.returncode is None:
                    await _kill(server, victim := victims.pop(), chance)
                    report.kills[victim] += 1
                for client in clients:
                    client.cancel()
                endings = await asyncio.gather(*clients, return_exceptions=True)
                report.faults += [repr(ending) for ending in endings if isinstance(ending, Exception)]
        async with start_node(folder / "data", "--log-format", "json", stderr=log) as server:
            await load.finish(server)
            await audit_jobs(server, load, report)
    # In a cluster, a start leaves young files alone: at most one for each upload and lane that a kill cut short.
    is_cluster = (server.data_dir / CLUSTER_MARK).exists()
    audit_files(server.data_dir, report, spare=is_cluster * report.kills["server"] * (CLIENTS + 2))
    audit_log(folder / "log", report)
    return report


async def _kill(server, victim, chance):
    async def no_job_is_near_the_cap():
        pages = [await server.http.get("/v1/jobs", params={"state": state}) for state in ("queued", "running")]
        return all(job["attempts"] < MAX_INTERRUPTIONS - 2 for page in pages for job in page.json()["jobs"])

    async def is_replaced():
        return (await server.device()).get("pid", worker) != worker

    await until(no_job_is_near_the_cap)
    worker = (await server.device())["pid"]
    await asyncio.sleep(chance.uniform(0, 0.6))
    if victim == "server":
        server.process.kill()
        await server.process.wait()
    else:
        os.kill(worker, signal.SIGKILL)
        await until(is_replaced)


async def audit_jobs(server, load, report):
    for job, number in load.accepted.items():
        record = await server.ended(job)
        if record.get("state") != "done" or load.first_endings.get(job, record) != record:
            report.faults.append(f"{job} is {record}, and was {load.first_endings.get(job)}")
            continue
        result = columns_of(await server.http.get(f"{job}/result"))["scaled.x"]
        if not np.array_equal(result, np.float32(number) * values_of(number)):
            report.faults.append(f"{job} has a wrong result")
        report.run_again += record["attempts"] > 1
        report.most_attempts = max(report.most_attempts, record["attempts"])
    report.accepted = len(load.accepted)


def audit_files(data_dir, report, spare=0):
    for kind in ("frames", "results"):
        if not 0 <= (count := len(list((data_dir / kind).iterdir()))) - report.accepted <= spare:
            report.faults.append(f"{count} files in {kind} for {report.accepted} jobs")


def audit_log(path, report):
    events = [json.loads(line) for line in path.read_text().splitlines() if line.startswith("{")]
    endings = Counter(event["job"] for event in events if event["message"] == "Job done")
    report.faults += [f"{job} was logged as done {count} times" for job, count in endings.items() if count > 1]
