"""A job, as its client states it and sees it, and as a store keeps it."""

from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel, Field

from driftline import Timing
from driftline_service.problems import Problem

PRIORITIES = range(-2, 3)


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def is_final(self) -> bool:
        return self not in (State.QUEUED, State.RUNNING)


class Terms(BaseModel, frozen=True):
    """What a client may ask for, beside the computation itself."""

    priority: int = Field(0, ge=PRIORITIES[0], le=PRIORITIES[-1], description="Stored jobs with a higher one go first.")
    timeout: float | None = Field(None, gt=0, le=1e8, description="Seconds from the upload's end until it is given up.")
    label: str | None = Field(None, max_length=200, description="Any text by which to know a stored job.")


class Job(BaseModel, frozen=True):
    """`attempts` counts its starts: a job runs again if its worker or its server ends under it."""

    id: str
    state: State = State.QUEUED
    step: str | None = None
    error: Problem | None = None
    label: str | None = None
    chain: str
    calibration: str | None = None
    priority: int = 0
    frame_bytes: int
    node: str | None = None
    device: str | None = None
    attempts: int = 0
    created_at: datetime
    deadline: datetime | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None

    @property
    def position(self) -> str:
        """Sorts jobs by age, with no ties."""
        return f"{self.created_at:%Y%m%d%H%M%S%f}-{self.id}"


class Record(BaseModel, frozen=True):
    """All that is kept of a job, except its files."""

    job: Job
    settings: str
    stem: str
    """Begins its files' names. It differs between two submissions even if an idempotency key gives them one id."""
    fingerprint: str | None = None
    """A digest of the request, if that had an idempotency key."""
    faults: int = 0
    """Workers that faulted or hung while they ran this job alone."""
    interruptions: int = 0
    """Other attempts that were lost with their worker or server."""
    timing: Timing | None = None
    revision: int = Field(0, exclude=True)
    """The store sets this."""

    @property
    def runs_alone(self) -> bool:
        """So that a job which kills workers is found out, and cannot use up another's attempts."""
        return self.faults + self.interruptions > 0
