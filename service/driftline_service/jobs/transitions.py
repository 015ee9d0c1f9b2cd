"""Every way in which a job's record can change. Each function gives the next record, and stores nothing."""

from datetime import UTC, datetime

from driftline import Timing
from driftline_service.jobs.job import Record, State
from driftline_service.problems import Problem

MAX_FAULTS = 2
MAX_INTERRUPTIONS = 10
"""A cap is still needed, since the system may kill worker after worker for the memory that one job takes."""


def start(record: Record, device: str, node: str | None = None) -> Record:
    now = datetime.now(UTC)
    if record.job.deadline and record.job.deadline <= now:
        return expire(record)
    attempts = record.job.attempts + 1
    return _with(record, state=State.RUNNING, started_at=now, node=node, device=device, attempts=attempts)


def finish(record: Record, timing: Timing) -> Record:
    return _end(record, State.DONE).model_copy(update={"timing": timing})


def fail(record: Record, problem: Problem) -> Record:
    return _end(record, State.FAILED, problem)


def expire(record: Record) -> Record:
    return fail(record, Problem.of(408, f"the job's timeout ran out while it was {record.job.state}", field="timeout"))


def cancel(record: Record) -> Record:
    return _end(record, State.CANCELLED)


def requeue(record: Record) -> Record:
    """Give an attempt up, with nothing held against the job."""
    return _with(record, state=State.QUEUED, started_at=None, node=None, device=None)


def lose(record: Record, cause: str, *, to_blame: bool) -> Record:
    """An attempt ended with its worker or its server."""
    counts = {"faults": record.faults + 1} if to_blame else {"interruptions": record.interruptions + 1}
    record = record.model_copy(update=counts)
    if record.faults >= MAX_FAULTS:
        return fail(record, Problem.of(500, f"the job broke {MAX_FAULTS} workers while running alone: {cause}"))
    if record.interruptions >= MAX_INTERRUPTIONS:
        advice = "if nobody killed it, the machine may lack the memory for this job"
        return fail(record, Problem.of(500, f"the job was interrupted {MAX_INTERRUPTIONS} times: {cause}; {advice}"))
    return requeue(record)


def _end(record: Record, state: State, error: Problem | None = None) -> Record:
    return _with(record, state=state, error=error, ended_at=datetime.now(UTC))


def _with(record: Record, **changes: object) -> Record:
    return record.model_copy(update={"job": record.job.model_copy(update=changes)})
