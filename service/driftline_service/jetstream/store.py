"""The `JobStore` of a cluster."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from driftline_service.config import ClusterConfig
from driftline_service.jetstream.broker import FAILURES, Broker, connect
from driftline_service.jetstream.founding import found_or_join, mark_of
from driftline_service.jetstream.index import Index
from driftline_service.jetstream.mirror import DELETIONS_KEPT_SECONDS, Mirror
from driftline_service.jetstream.queue import WorkQueue
from driftline_service.jetstream.records import Records
from driftline_service.jetstream.roster import BEAT_SECONDS, Roster
from driftline_service.jobs.job import Job, Record, State
from driftline_service.jobs.store import Change, JobStore, Lease
from driftline_service.problems import StoreError

_READS_AT_ONCE = 64
_MAX_UNSENT_STEPS = 1000


@asynccontextmanager
async def open_jetstream_store(folder: Path, config: ClusterConfig) -> AsyncIterator[JobStore]:
    async with connect(config) as broker:
        await found_or_join(broker, folder, await asyncio.to_thread(mark_of, folder))
        with closing(Index()) as index:
            async with JetStreamStore(broker, index, config).opened() as store:
                yield store


class JetStreamStore:
    spare_file_seconds = 3600.0

    def __init__(self, broker: Broker, index: Index, config: ClusterConfig) -> None:
        self.node: str | None = config.node
        self._broker, self._index, self._lease_seconds = broker, index, config.lease_seconds
        self._records = Records(broker, index, self._tell)
        self._mirror = Mirror(broker, self._records, index)
        self._queue = WorkQueue(broker, self._records)
        self._roster = Roster(broker, config.lease_seconds)
        self._listeners: list[Callable[[Change], None]] = []
        self._unsent_steps: asyncio.Queue[Change] = asyncio.Queue(_MAX_UNSENT_STEPS)
        self._duties: list[asyncio.Task[None]] = []

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[JobStore]:
        await self._queue.open(self._lease_seconds)
        await self._roster.open()
        await self._broker.listen("steps", self._note_step)
        async with AsyncExitStack() as stack:
            self._duties = list(map(asyncio.create_task, (self._mirror.follow(), self._send_steps(), self._mend())))
            stack.push_async_callback(asyncio.wait, self._duties)
            for duty in self._duties:
                stack.callback(duty.cancel)
            stack.push_async_callback(self._roster.leave)
            stack.push_async_callback(self._queue.close)
            await self._mirror.catch_up()
            yield self

    async def create(self, record: Record) -> Record:
        stored = await self._records.create(record)
        if stored.stem == record.stem:
            with suppress(StoreError):  # The job exists now, and `_mend` will give it its ticket.
                await self._queue.offer(record.job.priority, record.job.id)
        return stored

    async def read(self, job_id: str) -> Record | None:
        return await self._records.read(job_id)

    async def replace(self, old: Record, new: Record) -> Record | None:
        return await self._records.replace(old, new)

    async def remove(self, record: Record) -> None:
        await self._records.remove(record)

    async def newest(self, state: State | None, before: str | None, limit: int) -> list[Job]:
        await self._mirror.catch_up()
        jobs: list[Job] = []
        while page := dict(self._index.newest(state, before, min(limit - len(jobs), _READS_AT_ONCE))):
            found = [record.job for record in await asyncio.gather(*map(self.read, page)) if record]
            jobs += [job for job in found if job.position == page[job.id] and state in (None, job.state)]
            before = min(page.values())
        return jobs

    async def count(self, state: State) -> int:
        return self._index.count(state)

    async def overdue(self, now: datetime) -> list[str]:
        return self._index.overdue(now.timestamp(), self._roster.share())

    async def ended_before(self, time: datetime) -> list[str]:
        return self._index.ended_before(time.timestamp(), self._roster.share())

    async def pull(self) -> Lease:
        return await self._queue.pull()

    def publish(self, change: Change) -> None:
        """Other nodes learn of all but steps from the records themselves."""
        self._tell(change)
        if change.step and not self._unsent_steps.full():
            self._unsent_steps.put_nowait(change)

    def listen(self, listener: Callable[[Change], None]) -> None:
        self._listeners.append(listener)

    async def attend(self, devices: Callable[[], list[dict[str, Any]]]) -> None:
        while not self._broker.client.is_closed:
            await self._roster.beat(devices())
            for failed in (await asyncio.wait(self._duties, timeout=BEAT_SECONDS, return_when="FIRST_COMPLETED"))[0]:
                failed.result()
        raise StoreError(f"NATS has closed this node's connection: {self._broker.client.last_error}")

    def other_devices(self) -> list[dict[str, Any]]:
        return self._roster.other_devices()

    def _tell(self, change: Change) -> None:
        for listener in self._listeners:
            listener(change)

    async def _send_steps(self) -> None:
        while change := await self._unsent_steps.get():
            await self._broker.broadcast("steps", json.dumps([change.id, change.step]).encode())

    def _note_step(self, sender: str, body: bytes) -> None:
        job_id, step = json.loads(body)
        if self._index.is_unfinished(job_id):  # A step can be overtaken by its job's end.
            self._tell(Change(job_id, step=step))

    async def _mend(self) -> None:
        while True:
            await asyncio.sleep(self._lease_seconds)
            try:
                await self._restore_tickets()
                await self._erase_deletions()
            except (*FAILURES, StoreError) as error:
                self._broker.warn("The job store's upkeep must wait", error)

    async def _restore_tickets(self) -> None:
        """A record and its ticket are two writes, and a node can die between them. One node looks for all."""
        if self._roster.share().rank == 0:
            for priority, job_id in await self._queue.without_ticket(self._index.unfinished()):
                if self._index.is_unfinished(job_id):
                    await self._queue.offer(priority, job_id)

    async def _erase_deletions(self) -> None:
        before = time.time() - DELETIONS_KEPT_SECONDS
        for revision in self._index.deleted_before(before, self._roster.share()):
            if revision < self._mirror.reached:  # The stream's last message stays, as the goal of `catch_up`.
                await self._records.erase(revision)
        self._index.forget_deleted(before)
