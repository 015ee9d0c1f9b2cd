"""Jobs as a whole: a store's records together with their files. Every change goes through here."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing, suppress
from pathlib import Path

from driftline_service.jobs import transitions
from driftline_service.jobs.folder import DataFolder
from driftline_service.jobs.job import Job, Record, State
from driftline_service.jobs.news import News
from driftline_service.jobs.store import Change, JobStore
from driftline_service.metrics import Metrics
from driftline_service.problems import StoreError, refusal
from driftline_service.tasks import uninterrupted

LOOK_AGAIN_SECONDS = 5
"""A store may lose a hint, so whoever waits for one also looks this often."""

log = logging.getLogger("driftline.jobs")


class Ledger:
    """A record changes only from the revision that was read, so a job ends exactly once whatever races with it."""

    def __init__(self, store: JobStore, folder: DataFolder, metrics: Metrics) -> None:
        self.store, self.folder, self._metrics = store, folder, metrics
        self.news = News()
        store.listen(self.news.note)

    async def add(self, record: Record, frame: memoryview) -> Record:
        """Return once the job is on disk. If its id is taken, the job that has it is returned."""
        return await uninterrupted(self._add(record, frame))

    async def advance(self, old: Record, new: Record) -> Record | None:
        """Store a transition. It gives None if something else has happened to the job since `old` was read."""
        return await uninterrupted(self._advance(old, new))

    async def end(self, job_id: str, transition: Callable[[Record], Record]) -> Record | None:
        """End a job, in whatever state it is. One that has ended already stays as it is."""
        while (record := await self.store.read(job_id)) and not record.job.state.is_final:
            if ended := await self.advance(record, transition(record)):
                return ended
        return record

    async def delete(self, job_id: str) -> None:
        if record := await self.end(job_id, transitions.cancel):
            await uninterrupted(self._delete(record))

    async def require(self, job_id: str) -> Record:
        if (record := await self.store.read(job_id)) is None:
            raise refusal(404, f"there is no job {job_id[:64]}", field="id")
        return record

    def shown(self, job: Job) -> Job:
        """The job with its progress."""
        step = self.news.steps.get(job.id) if job.state is State.RUNNING else None
        return job.model_copy(update={"step": step}) if step else job

    async def follow(self, job_id: str) -> AsyncGenerator[Job | None]:
        """The job now and after each change, until it ends, is deleted (None), or the server stops."""
        with self.news.subscribe(job_id) as subscription:  # Before the first look, so that no change is missed.
            while True:
                record = await self.store.read(job_id)
                yield self.shown(record.job) if record else None
                if not record or record.job.state.is_final or not subscription.is_open:
                    return
                await subscription.take(LOOK_AGAIN_SECONDS)

    async def get(self, job_id: str, wait_seconds: float = 0) -> Job:
        """The job, once it has ended or that long has passed."""
        if wait_seconds:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_seconds), aclosing(self.follow(job_id)) as changes:
                    async for job in changes:
                        if job and job.state.is_final:
                            return job
        return self.shown((await self.require(job_id)).job)

    async def tidy(self, job_id: str, paths: Iterable[Path]) -> None:
        """Remove those of the files that the job does not need. What cannot be removed now waits for the next start."""
        with suppress(StoreError):
            if spare := set(paths) - self.folder.needed_by(await self.store.read(job_id)):
                await asyncio.to_thread(self.folder.remove, spare)

    async def _add(self, record: Record, frame: memoryview) -> Record:
        stored, may_yet_be_stored = None, False
        try:
            await asyncio.to_thread(self.folder.save_input, record, frame)
            # Over a network, a write that has timed out can still arrive. Its files are then left to the sweep.
            may_yet_be_stored = self.store.spare_file_seconds > 0
            stored = await self.store.create(record)
        finally:
            if stored and stored.stem == record.stem:
                self._announce(record)  # After a lost answer, `stored` may show what another node has done since.
            elif stored or not may_yet_be_stored:
                await self.tidy(record.job.id, self.folder.files_of(record))
        return stored

    async def _advance(self, old: Record, new: Record) -> Record | None:
        stored = await self.store.replace(old, new)
        if stored:
            self._announce(stored)
        if new.job.state.is_final:
            await self.tidy(old.job.id, self.folder.files_of(old))
        return stored

    async def _delete(self, record: Record) -> None:
        # The files go first, since on a full disk the store may need their room to record the deletion.
        await asyncio.to_thread(self.folder.remove, self.folder.files_of(record))
        await self.store.remove(record)
        self.store.publish(Change(record.job.id, is_over=True))

    def _announce(self, record: Record) -> None:
        job = record.job
        self.store.publish(Change(job.id, job.state.is_final))
        self._metrics.note_job(job)
        level, cause = (logging.ERROR, f": {job.error.detail}") if job.error else (logging.INFO, "")
        log.log(level, "Job %s%s", job.state, cause, extra={"job": job.id, "device": job.device})
