"""Accepting a job."""

import asyncio
import hashlib
import secrets
from datetime import UTC, datetime, timedelta

from driftline import Calibration
from driftline.engine.chain import chain_named
from driftline.engine.file_job import FileJob
from driftline_service.calibrations.version import CalibrationCache
from driftline_service.chains import Chains
from driftline_service.config import Limits
from driftline_service.inputs import check_input
from driftline_service.jobs.job import Job, Record, State, Terms
from driftline_service.jobs.ledger import Ledger
from driftline_service.problems import refusal
from driftline_service.workers.submission import Submission


class Intake:
    def __init__(self, ledger: Ledger, chains: Chains, limits: Limits) -> None:
        self._ledger, self._chains, self._limits = ledger, chains, limits
        self._calibrations = CalibrationCache()
        self._checking = asyncio.Semaphore(2)  # Each check may inflate a frame.

    async def require_room(self, size: int, key: str | None) -> None:
        """Refuse a request before its body is read. One that repeats an accepted job needs no room."""
        if key and await self._ledger.store.read(_id_for(key)):
            return
        if await self._ledger.store.count(State.QUEUED) >= self._limits.queued_jobs:
            raise refusal(429, f"the queue is full, at {self._limits.queued_jobs} jobs; try again when some have run")
        await asyncio.to_thread(self._ledger.folder.require_room, size)

    async def submit(self, submission: Submission, terms: Terms, calibration: str | None, key: str | None) -> Job:
        """Check the input, and return once the job is on disk. A key that was used before gives that job."""
        fingerprint = await asyncio.to_thread(_fingerprint, submission, calibration) if key else None
        record = await self._ledger.store.read(_id_for(key)) if key else None
        if record is None:
            bound = await self._check(submission, calibration)
            job = _new_job(_id_for(key) if key else secrets.token_hex(16), submission, terms, bound)
            stem = f"{job.id}.{secrets.token_hex(4)}"
            new = Record(job=job, settings=submission.settings, stem=stem, fingerprint=fingerprint)
            record = await self._ledger.add(new, submission.frame)
        if record.fingerprint != fingerprint:
            cause = f"this Idempotency-Key belongs to job {record.job.id}, whose input was different; use a new key"
            raise refusal(422, cause, field="Idempotency-Key")
        return self._ledger.shown(record.job)

    async def _check(self, submission: Submission, reference: str | None) -> str | None:
        """Raise what the engine would, and give the calibration's `name@version`."""

        def check(calibration: Calibration | None) -> None:
            job = FileJob(chain_named(submission.chain, self._chains), submission.settings)
            check_input(job, submission.frame, calibration, self._limits.frame_bytes)

        async with self._checking:
            file = await asyncio.to_thread(self._ledger.folder.calibrations.open, reference) if reference else None
            await asyncio.to_thread(check, await self._calibrations.load(file) if file else None)
        return file.reference if file else None


def _id_for(key: str) -> str:
    """One key gives one id on every server, so a store need only keep ids unique."""
    return hashlib.sha256(key.encode()).hexdigest()[:32]


def _fingerprint(submission: Submission, calibration: str | None) -> str:
    digest = hashlib.sha256(repr((submission.chain, submission.settings, calibration)).encode())
    digest.update(submission.frame)
    return digest.hexdigest()


def _new_job(job_id: str, submission: Submission, terms: Terms, calibration: str | None) -> Job:
    now = datetime.now(UTC)
    return Job(
        id=job_id,
        label=terms.label,
        chain=submission.chain,
        calibration=calibration,
        priority=terms.priority,
        frame_bytes=submission.frame_bytes,
        created_at=now,
        deadline=now + timedelta(seconds=terms.timeout) if terms.timeout else None,
    )
