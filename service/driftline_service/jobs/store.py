"""What the job life cycle needs of a store: records that change by compare-and-swap, a work queue, and a broadcast.

A store knows none of the rules. Several servers may share one, if they also share the data folder.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from driftline_service.jobs.job import Job, Record, State


class Change(NamedTuple):
    """A hint to read a job again. `is_over` if it has ended or is deleted; `step` if it has only moved on to that."""

    id: str
    is_over: bool = False
    step: str | None = None


class Lease(Protocol):
    """The right to run a job. If its holder vanishes, the job is offered again."""

    job_id: str
    renew_seconds: float | None
    """How often `renew` must be called; None if the lease lasts as long as the process."""

    async def renew(self) -> None: ...

    async def close(self, *, is_over: bool) -> None:
        """Take the job off the queue, or else offer it again at once. It never raises."""


class JobStore(Protocol):
    """A write is durable when it returns. A call that raises `StoreError` may or may not have taken effect."""

    node: str | None
    """This server's name among those that share the store; None if it has the store alone."""
    spare_file_seconds: float
    """How old a file must be for no other server to be about to record it; 0 if there is no other."""

    async def create(self, record: Record) -> Record:
        """Store and queue a job, unless its id is taken. Either way, give the record that now has the id."""

    async def read(self, job_id: str) -> Record | None: ...

    async def replace(self, old: Record, new: Record) -> Record | None:
        """`new` with its new revision; or None, and no change, if `old.revision` is no longer the stored one."""

    async def remove(self, record: Record) -> None:
        """Forget a job that has ended. A later job with the same id stays."""

    async def newest(self, state: State | None, before: str | None, limit: int) -> list[Job]:
        """By falling `Job.position`, from below `before`."""

    async def count(self, state: State) -> int: ...

    async def overdue(self, now: datetime) -> list[str]:
        """Ids of unfinished jobs whose deadline has passed. If there are many, some will do."""

    async def ended_before(self, time: datetime) -> list[str]:
        """Ids of jobs that ended before then. If there are many, some will do."""

    async def pull(self) -> Lease:
        """Wait for an unfinished job that nobody holds: the oldest of the highest priority.

        Delivery is at least once, so the job may turn out to be over.
        """

    def publish(self, change: Change) -> None:
        """Tell the listeners on every server, this one included. It never blocks or raises, and may lose a hint."""

    def listen(self, listener: Callable[[Change], None]) -> None: ...

    async def attend(self, devices: Callable[[], list[dict[str, Any]]]) -> None:
        """Show this server's devices to the others, until cancelled. It raises if the store is lost for good."""

    def other_devices(self) -> list[dict[str, Any]]: ...
