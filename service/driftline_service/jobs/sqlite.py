"""The embedded `JobStore`. One server has it alone, so leases and the broadcast need only memory."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from driftline_service.jobs.database import Session, open_database
from driftline_service.jobs.job import Job, Record, State
from driftline_service.jobs.store import Change, JobStore, Lease

_BATCH = 1000


@asynccontextmanager
async def open_sqlite_store(folder: Path) -> AsyncIterator[JobStore]:
    with open_database(folder) as (reading, writing):
        yield SqliteStore(reading, writing)


@dataclass
class _Lease:
    job_id: str
    release: Callable[[str], None]
    renew_seconds: float | None = None

    async def renew(self) -> None:
        """It lasts as long as the process."""

    async def close(self, *, is_over: bool) -> None:
        self.release(self.job_id)


class SqliteStore:
    node: str | None = None
    spare_file_seconds = 0.0

    def __init__(self, reading: Session, writing: Session) -> None:
        self._read, self._write = reading, writing
        self._leased: set[str] = set()
        self._offered = asyncio.Event()
        self._listeners: list[Callable[[Change], None]] = []

    async def create(self, record: Record) -> Record:
        job = record.job
        revision = secrets.randbits(62)  # So that a job does not repeat the revisions of a deleted one with its id.
        ((revision, *texts),) = await self._write(
            "INSERT INTO jobs (id, revision, position, priority, deadline, state, ended_at, job, rest) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET state = state "
            "RETURNING revision, job, rest",
            *(job.id, revision, job.position, job.priority, _seconds(job.deadline), *_changing_columns(record)),
        )
        self._offered.set()
        return _record(revision, *texts)

    async def read(self, job_id: str) -> Record | None:
        rows = await self._read("SELECT revision, job, rest FROM jobs WHERE id = ?", job_id)
        return _record(*rows[0]) if rows else None

    async def replace(self, old: Record, new: Record) -> Record | None:
        rows = await self._write(
            "UPDATE jobs SET state = ?, ended_at = ?, job = ?, rest = ?, revision = revision + 1 "
            "WHERE id = ? AND revision = ? RETURNING revision",
            *(*_changing_columns(new), old.job.id, old.revision),
        )
        return new.model_copy(update={"revision": rows[0][0]}) if rows else None

    async def remove(self, record: Record) -> None:
        await self._write("DELETE FROM jobs WHERE id = ? AND revision = ?", record.job.id, record.revision)

    async def newest(self, state: State | None, before: str | None, limit: int) -> list[Job]:
        tests = {test: value for test, value in (("state = ?", state), ("position < ?", before)) if value}
        where = " AND ".join(tests) or "true"
        rows = await self._read(
            f"SELECT job FROM jobs WHERE {where} ORDER BY position DESC LIMIT ?", *tests.values(), limit
        )
        return [Job.model_validate_json(job) for (job,) in rows]

    async def count(self, state: State) -> int:
        return int((await self._read("SELECT count(*) FROM jobs WHERE state = ?", state))[0][0])

    async def overdue(self, now: datetime) -> list[str]:
        return await self._ids("ended_at IS NULL AND deadline <= ? LIMIT ?", now.timestamp(), _BATCH)

    async def ended_before(self, time: datetime) -> list[str]:
        return await self._ids("ended_at < ? LIMIT ?", time.timestamp(), _BATCH)

    async def pull(self) -> Lease:
        while True:
            self._offered.clear()
            waiting = await self._ids(
                "ended_at IS NULL ORDER BY priority DESC, position LIMIT ?", len(self._leased) + 1
            )
            for job_id in waiting:
                if job_id not in self._leased:
                    self._leased.add(job_id)
                    return _Lease(job_id, self._release)
            await self._offered.wait()

    def publish(self, change: Change) -> None:
        for listener in self._listeners:
            listener(change)

    def listen(self, listener: Callable[[Change], None]) -> None:
        self._listeners.append(listener)

    async def attend(self, devices: Callable[[], list[dict[str, Any]]]) -> None:
        await asyncio.Event().wait()

    def other_devices(self) -> list[dict[str, Any]]:
        return []

    def _release(self, job_id: str) -> None:
        self._leased.discard(job_id)
        self._offered.set()

    async def _ids(self, condition: str, *values: object) -> list[str]:
        return [job_id for (job_id,) in await self._read(f"SELECT id FROM jobs WHERE {condition}", *values)]


def _seconds(time: datetime | None) -> float | None:
    return time.timestamp() if time else None


def _changing_columns(record: Record) -> tuple[object, ...]:
    job = record.job
    return (
        job.state,
        _seconds(job.ended_at),
        job.model_dump_json(),
        record.model_dump_json(exclude={"job"}, exclude_computed_fields=True),
    )


def _record(revision: int, job: str, rest: str) -> Record:
    return Record.model_validate_json(f'{{"revision":{revision},"job":{job},{rest[1:]}')
