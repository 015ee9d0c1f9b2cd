"""Feeding stored jobs to the workers."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from driftline_service.jobs import transitions
from driftline_service.jobs.attempt import Attempt, persistently
from driftline_service.jobs.job import Record, State
from driftline_service.jobs.ledger import Ledger
from driftline_service.jobs.store import Change, Lease
from driftline_service.problems import StoreError
from driftline_service.tasks import cancel_all
from driftline_service.workers.pool import WorkerPool
from driftline_service.workers.supervisor import Supervisor

log = logging.getLogger("driftline.jobs")


class Dispatcher:
    """Pulls a job only when a lane is free for it, so that the rest stay within reach of other servers."""

    def __init__(self, ledger: Ledger, workers: WorkerPool) -> None:
        self._ledger, self._workers = ledger, workers
        self._attempts: dict[asyncio.Task[None], Attempt] = {}
        ledger.store.listen(self._note)

    async def feed(self) -> None:
        """Start jobs until cancelled. Those that have started go on; see `drain`."""
        while True:
            while not self._vacant_worker():
                self._workers.vacancy.clear()
                await self._workers.vacancy.wait()
            lease = await persistently(self._ledger.store.pull)
            record = await persistently(partial(self._take_over, lease.job_id))
            if record and record.job.state is State.QUEUED and (worker := self._vacant_worker()):
                attempt = Attempt(self._ledger, record, worker, self._workers.buffers)
                task = asyncio.create_task(self._hold(lease, attempt))
                self._attempts[task] = attempt
                task.add_done_callback(self._vacate)
            else:
                await lease.close(is_over=not record or record.job.state.is_final)

    async def drain(self, seconds: float) -> None:
        """Give the running jobs that long to end, and put the rest back into the queue."""
        try:
            if self._attempts:
                await asyncio.wait(self._attempts, timeout=seconds)
        finally:
            await cancel_all(self._attempts)

    async def _take_over(self, job_id: str) -> Record | None:
        """A job that is offered while it is said to be running has lost its server."""
        while (record := await self._ledger.store.read(job_id)) and record.job.state is State.RUNNING:
            await self._ledger.advance(record, transitions.lose(record, "its server was lost", to_blame=False))
        return record

    async def _hold(self, lease: Lease, attempt: Attempt) -> None:
        renewal = asyncio.create_task(_keep_renewing(lease))
        try:
            await attempt.run()
        finally:
            renewal.cancel()
            await lease.close(is_over=attempt.record.job.state.is_final)

    def _vacant_worker(self) -> Supervisor | None:
        taken = dict.fromkeys(self._workers.all, 0)
        for attempt in self._attempts.values():
            taken[attempt.worker] += attempt.worker.lanes if attempt.record.runs_alone else 1
        vacant = (worker for worker in taken if worker.is_ready and taken[worker] < worker.lanes)
        return min(vacant, key=lambda worker: (taken[worker], worker.load), default=None)

    def _vacate(self, task: asyncio.Task[None]) -> None:
        job_id = self._attempts.pop(task).record.job.id
        if not task.cancelled() and (error := task.exception()):
            log.error("The end of an attempt could not be stored", exc_info=error, extra={"job": job_id})
        self._workers.vacancy.set()

    def _note(self, change: Change) -> None:
        if change.is_over:
            for attempt in self._attempts.values():
                if attempt.record.job.id == change.id:
                    attempt.abandon()


async def _keep_renewing(lease: Lease) -> None:
    """The watchdog ends a stuck attempt, so one that is still going deserves its lease."""
    while lease.renew_seconds:
        await asyncio.sleep(lease.renew_seconds)
        with suppress(StoreError):
            await lease.renew()
