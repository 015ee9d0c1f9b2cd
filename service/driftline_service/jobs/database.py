"""`jobs.sqlite`: its schema, and access to it from the event loop."""

import asyncio
import fcntl
import sqlite3
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from driftline_service.jobs.folder import CLUSTER_MARK, holds_jobs
from driftline_service.problems import StoreError

FORMAT_VERSION = 2

# `job` is a `Job` as JSON, and `rest` is the rest of its `Record`. The other columns repeat what is searched for.
_SCHEMA = f"""
BEGIN;
CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    revision INTEGER NOT NULL,
    position TEXT NOT NULL UNIQUE,
    priority INTEGER NOT NULL,
    deadline REAL,
    state TEXT NOT NULL,
    ended_at REAL,
    job TEXT NOT NULL,
    rest TEXT NOT NULL
);
CREATE INDEX by_state ON jobs (state, position);
CREATE INDEX by_turn ON jobs (priority DESC, position) WHERE ended_at IS NULL;
CREATE INDEX by_deadline ON jobs (deadline) WHERE ended_at IS NULL AND deadline IS NOT NULL;
CREATE INDEX by_end ON jobs (ended_at) WHERE ended_at IS NOT NULL;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Session:
    """A connection with a thread of its own. Each statement is a transaction, and is on disk when it returns."""

    def __init__(self, connection: sqlite3.Connection, thread: ThreadPoolExecutor) -> None:
        self._connection, self._thread = connection, thread

    async def __call__(self, statement: str, *values: object) -> list[Any]:
        try:
            return await asyncio.get_running_loop().run_in_executor(
                self._thread, lambda: self._connection.execute(statement, values).fetchall()
            )
        except sqlite3.Error as error:
            raise StoreError(f"the job store failed: {error}") from error


@contextmanager
def open_database(folder: Path) -> Iterator[tuple[Session, Session]]:
    """Take the folder for this server alone. There are two sessions, so that no read waits for a write's flush."""
    path = folder / "jobs.sqlite"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            fcntl.flock(stack.enter_context((folder / "lock").open("ab")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreError(f"another server is using {folder}; give this one its own --data-dir") from None
        # The server deletes the files that no job refers to, so it must never adopt somebody else's.
        if (folder / CLUSTER_MARK).exists():
            raise StoreError(f"{folder} belongs to a cluster; join it with --nats, or use another --data-dir")
        if not path.exists() and holds_jobs(folder):
            raise StoreError(f"{folder} has frames/ or results/ but no jobs.sqlite; use an empty folder as --data-dir")

        def open_session() -> Session:
            connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            _prepare(stack.enter_context(closing(connection)), folder)
            return Session(connection, stack.enter_context(ThreadPoolExecutor(1, "driftline-sqlite")))

        try:
            sessions = open_session(), open_session()
        except sqlite3.Error as error:
            raise StoreError(f"{path}: {error}") from error
        yield sessions


def _prepare(connection: sqlite3.Connection, folder: Path) -> None:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version not in (0, FORMAT_VERSION):
        raise StoreError(
            f"{folder} has format {version}, but this Driftline reads format {FORMAT_VERSION}; "
            "use the version that wrote it, or another --data-dir"
        )
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
    if version == 0:
        connection.executescript(_SCHEMA)
