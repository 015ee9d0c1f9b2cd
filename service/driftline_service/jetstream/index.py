"""A node's own table of all jobs, for the searches that JetStream cannot do. It is in memory, and may lag."""

import sqlite3
import time
import zlib
from typing import Any, NamedTuple, Self

from driftline_service.jobs.job import Job, State

DELETED = "deleted"
_BATCH = 1000
_SCHEMA = """
CREATE TABLE jobs (id PRIMARY KEY, revision, lot, state, position, priority, deadline, ended_at) WITHOUT ROWID;
CREATE INDEX by_age ON jobs (position) WHERE state != 'deleted';
CREATE INDEX by_state ON jobs (state, position);
CREATE INDEX by_deadline ON jobs (deadline) WHERE ended_at IS NULL AND deadline IS NOT NULL;
CREATE INDEX by_end ON jobs (state = 'deleted', ended_at) WHERE ended_at IS NOT NULL;
"""


class Summary(NamedTuple):
    """What every node knows of every job. Times are seconds since 1970."""

    state: str
    position: str = ""
    priority: int = 0
    deadline: float | None = None
    ended_at: float | None = None

    @classmethod
    def of(cls, job: Job) -> Self:
        deadline, ended_at = (moment.timestamp() if moment else None for moment in (job.deadline, job.ended_at))
        return cls(job.state.value, job.position, job.priority, deadline, ended_at)

    @classmethod
    def of_deletion(cls) -> Self:
        return cls(DELETED, ended_at=time.time())


class Share(NamedTuple):
    """The jobs that a node looks after: every `of`th, by a hash of the id."""

    of: int
    rank: int


class Index:
    def __init__(self) -> None:
        self._database = sqlite3.connect(":memory:", isolation_level=None)
        self._database.executescript(_SCHEMA)

    def note(self, job_id: str, revision: int, summary: Summary) -> bool:
        """Whether this is news. Revisions may come in any order."""
        return bool(
            self._column(
                "REPLACE INTO jobs SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8 "
                "WHERE NOT EXISTS (SELECT 1 FROM jobs WHERE id = ?1 AND revision >= ?2) RETURNING id",
                *(job_id, revision, zlib.crc32(job_id.encode()), *summary),
            )
        )

    def revision(self, job_id: str) -> int:
        """0 if there is no such job."""
        return int(sum(self._column("SELECT revision FROM jobs WHERE id = ? AND state != 'deleted'", job_id)))

    def is_unfinished(self, job_id: str) -> bool:
        return bool(self._column("SELECT 1 FROM jobs WHERE id = ? AND ended_at IS NULL", job_id))

    def count(self, state: State) -> int:
        return int(self._column("SELECT count(*) FROM jobs WHERE state = ?", state)[0])

    def newest(self, state: State | None, before: str | None, limit: int) -> list[tuple[str, str]]:
        """Ids and positions."""
        test = "state = ?1" if state else "state != 'deleted'"
        query = f"SELECT id, position FROM jobs WHERE {test} AND position < ?2 ORDER BY position DESC LIMIT ?3"
        return self._database.execute(query, (state, before or "~", limit)).fetchall()

    def unfinished(self) -> set[tuple[int, str]]:
        """Priorities and ids."""
        return set(self._database.execute("SELECT priority, id FROM jobs WHERE state IN ('queued', 'running')"))

    def overdue(self, now: float, share: Share) -> list[str]:
        return self._some("id", "ended_at IS NULL AND deadline <= ?", now, share)

    def ended_before(self, moment: float, share: Share) -> list[str]:
        return self._some("id", "(state = 'deleted') = 0 AND ended_at < ?", moment, share)

    def deleted_before(self, moment: float, share: Share) -> list[int]:
        """The revisions that record those deletions."""
        return self._some("revision", "(state = 'deleted') = 1 AND ended_at < ?", moment, share, limit=-1)

    def forget_deleted(self, before: float) -> None:
        self._column("DELETE FROM jobs WHERE (state = 'deleted') = 1 AND ended_at < ?", before)

    def clear(self) -> None:
        self._column("DELETE FROM jobs")

    def close(self) -> None:
        self._database.close()

    def _some(self, column: str, test: str, moment: float, share: Share, limit: int = _BATCH) -> list[Any]:
        return self._column(f"SELECT {column} FROM jobs WHERE {test} AND lot % ? = ? LIMIT ?", moment, *share, limit)

    def _column(self, statement: str, *values: object) -> list[Any]:
        return [value for (value,) in self._database.execute(statement, values)]
