"""Jobs' records, each the last message of its subject. A record's revision is that message's sequence number."""

import json
import re
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from nats.js.errors import NotFoundError, ServiceUnavailableError

from driftline_service.jetstream.broker import Broker
from driftline_service.jetstream.founding import records_stream
from driftline_service.jetstream.index import Index, Summary
from driftline_service.jobs.job import Record
from driftline_service.jobs.store import Change

_SUMMARY_HEADER = "Driftline-Summary"
_NO_MESSAGE = 10037
_MAX_BODY_BYTES = 1_000_000
"""NATS takes messages of up to 1 MiB by default."""


class Records:
    """A deletion is an empty message, so that other nodes hear of it."""

    def __init__(self, broker: Broker, index: Index, tell: Callable[[Change], None]) -> None:
        self._broker, self._index, self._stream = broker, index, records_stream(broker)
        self._tell = tell

    def learn(self, job_id: str, revision: int, headers: Mapping[str, str] | None) -> None:
        """Take note of a message that was read, and pass the word if it is news."""
        summary = Summary(*json.loads((headers or {})[_SUMMARY_HEADER]))
        if self._index.note(job_id, revision, summary):
            self._tell(Change(job_id, is_over=summary.ended_at is not None))

    async def read(self, job_id: str) -> Record | None:
        if not re.fullmatch(r"[0-9a-f]{32}", job_id):  # A client's text must not become a wildcard.
            return None
        return (await self._last(job_id))[1]

    async def create(self, record: Record) -> Record:
        revision = 0
        while not (stored := await self._write(revision, record)):
            revision, stored = await self._last(record.job.id)
            if stored:
                break
        return stored

    async def replace(self, old: Record, new: Record) -> Record | None:
        if stored := await self._write(old.revision, new):
            return stored
        # The rival may be this very write, whose first answer was lost.
        stored = await self.read(old.job.id)
        return stored if stored and stored == _record(_body(new), stored.revision) else None

    async def remove(self, record: Record) -> None:
        await self._swap(record.job.id, record.revision, b"", Summary.of_deletion())

    async def erase(self, revision: int) -> None:
        """Drop the message of a deletion, if it is still there."""
        with suppress(NotFoundError):
            await self._broker.streams.get_msg(self._stream, revision)
            await self._broker.streams.delete_msg(self._stream, revision)

    async def _write(self, revision: int, record: Record) -> Record | None:
        written = await self._swap(record.job.id, revision, _body(record), Summary.of(record.job))
        return record.model_copy(update={"revision": written}) if written else None

    async def _swap(self, job_id: str, revision: int, body: bytes, summary: Summary) -> int | None:
        written = await self._broker.swap(self._subject(job_id), revision, body, {_SUMMARY_HEADER: json.dumps(summary)})
        if written:
            self._index.note(job_id, written, summary)
        return written

    async def _last(self, job_id: str) -> tuple[int, Record | None]:
        return await self._broker.patiently(partial(self._ask_leader, job_id))

    async def _ask_leader(self, job_id: str) -> tuple[int, Record | None]:
        """A new leader may answer before it has caught up. Files are removed on a record's word, so that is refused."""
        known, revision, body = self._index.revision(job_id), 0, None
        try:
            message = await self._broker.streams.get_last_msg(self._stream, self._subject(job_id))
            revision, body = message.seq or 0, message.data
            self.learn(job_id, revision, message.headers)
        except NotFoundError as error:
            if error.err_code != _NO_MESSAGE:
                raise
        if revision < known:
            cause = f"job {job_id} is older there than this node has seen; if NATS has lost data, restart the nodes"
            raise ServiceUnavailableError(description=cause)
        return revision, _record(body, revision) if body else None

    def _subject(self, job_id: str) -> str:
        return f"{self._broker.name}.records.{job_id}"


def _body(record: Record) -> bytes:
    """A record that would be too large keeps its steps' times, but not those of each launch."""
    body = zlib.compress(record.model_dump_json(exclude_computed_fields=True).encode(), 1)
    if len(body) <= _MAX_BODY_BYTES:
        return body
    spans = {"timing": {"steps": {"__all__": {"spans"}}}}
    return zlib.compress(record.model_dump_json(exclude=spans, exclude_computed_fields=True).encode(), 1)


def _record(body: bytes, revision: int) -> Record:
    return Record.model_validate_json(zlib.decompress(body)).model_copy(update={"revision": revision})
