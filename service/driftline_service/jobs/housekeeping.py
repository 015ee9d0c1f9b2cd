"""What happens to jobs with time alone: deadlines, retention, and the removal of spare files."""

import asyncio
from datetime import UTC, datetime, timedelta

from driftline_service.jobs import transitions
from driftline_service.jobs.attempt import persistently
from driftline_service.jobs.ledger import Ledger

ROUND_SECONDS = 0.25


class Housekeeping:
    """Make it before the server takes jobs, so that the files which it finds are not those of new ones."""

    def __init__(self, ledger: Ledger, retention_seconds: float | None) -> None:
        self._ledger = ledger
        self._retention = timedelta(seconds=retention_seconds) if retention_seconds else None
        self._old_files = ledger.folder.files_by_job(ledger.store.spare_file_seconds)

    async def run(self) -> None:
        """Until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.sweep())
            while True:
                await persistently(self._expire)
                await asyncio.sleep(ROUND_SECONDS)

    async def sweep(self) -> None:
        """Remove the files that a crash has left behind."""
        while self._old_files:
            await self._ledger.tidy(*self._old_files.popitem())

    async def _expire(self) -> None:
        store, now = self._ledger.store, datetime.now(UTC)
        for job_id in await store.overdue(now):
            await self._ledger.end(job_id, transitions.expire)
        if self._retention:
            for job_id in await store.ended_before(now - self._retention):
                await self._ledger.delete(job_id)
