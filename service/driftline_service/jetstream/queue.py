"""The work queue: a ticket for each unfinished job, and a pull consumer for each priority.

A lease is a ticket that has been delivered and not yet acknowledged. It only saves double work: what makes a job end
once is the swap of its record, which fails for a node whose job has been taken over.
"""

import asyncio
import json
from contextlib import suppress
from functools import partial

from nats.aio.msg import Msg
from nats.js.api import ConsumerConfig
from nats.js.errors import NotFoundError

from driftline_service.jetstream.broker import ANSWER_SECONDS, FAILURES, Broker
from driftline_service.jetstream.founding import queue_stream
from driftline_service.jetstream.records import Records
from driftline_service.jobs.job import PRIORITIES, State
from driftline_service.problems import StoreError
from driftline_service.tasks import uninterrupted

_LOOK_AGAIN_SECONDS = 2
"""Nobody rings when a lease runs out."""
_ONE_IF_ANY = json.dumps({"batch": 1, "no_wait": True}).encode()


class Ticket:
    renew_seconds: float | None = 1

    def __init__(self, queue: "WorkQueue", message: Msg) -> None:
        self.job_id = message.subject.rpartition(".")[2]
        self.message, self._queue = message, queue

    async def renew(self) -> None:
        await self._queue.broker.hint(self.message.reply, Msg.Ack.Progress)

    async def close(self, *, is_over: bool) -> None:
        await self._queue.release(self, is_over=is_over)


class WorkQueue:
    def __init__(self, broker: Broker, records: Records) -> None:
        self.broker, self._records, self._stream = broker, records, queue_stream(broker)
        self._bell = f"{broker.name}.bell"
        """It wakes one of the nodes that wait for work, so that an idle farm does not stampede."""
        self._held: dict[int, Ticket] = {}

    async def open(self, lease_seconds: int) -> None:
        for priority in PRIORITIES:
            await self.broker.patiently(partial(self._set_up_consumer, priority, lease_seconds))

    async def close(self) -> None:
        """Give back what was pulled but never started."""
        await asyncio.gather(*(ticket.close(is_over=False) for ticket in self._held.values()))

    async def offer(self, priority: int, job_id: str) -> None:
        """Queue a job, unless it has a ticket."""
        await self.broker.swap(self._subject(priority, job_id), 0, b"", {})
        await self.broker.hint(self._bell)

    async def without_ticket(self, jobs: set[tuple[int, str]]) -> list[tuple[int, str]]:
        """Of those priorities and ids."""
        tickets = (await self.broker.streams.stream_info(self._stream, subjects_filter=">")).state.subjects or {}
        return [job for job in jobs if self._subject(*job) not in tickets]

    async def pull(self) -> Ticket:
        rung = asyncio.Event()

        async def ring(_: Msg) -> None:
            rung.set()

        bell = await self.broker.patiently(partial(self.broker.client.subscribe, self._bell, "idle", ring))
        try:
            while True:
                rung.clear()
                for priority in reversed(PRIORITIES):
                    if ticket := await self.broker.patiently(partial(self._fetch, priority)):
                        break
                if ticket:
                    break
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_AGAIN_SECONDS):
                        await rung.wait()
        finally:
            with suppress(*FAILURES):
                await bell.unsubscribe()
        if rung.is_set() or ticket.message.metadata.num_pending:  # This node may have taken a ring that another needs.
            await self.broker.hint(self._bell)
        return ticket

    async def release(self, ticket: Ticket, *, is_over: bool) -> None:
        """If this fails, the lease runs out."""
        self._held.pop(ticket.message.metadata.sequence.stream, None)
        with suppress(StoreError):
            record = None if is_over else await self._records.read(ticket.job_id)
            if not record or record.job.state.is_final:
                await self.broker.hint(ticket.message.reply, Msg.Ack.Ack)
            elif record.job.state is State.QUEUED:
                # NATS would obey a former holder too. It would rob the node that now runs the job, and that the next.
                with suppress(*FAILURES):
                    await self.broker.client.request(ticket.message.reply, Msg.Ack.Nak, ANSWER_SECONDS)
                await self.broker.hint(self._bell)

    async def _fetch(self, priority: int) -> Ticket | None:
        async def fetch() -> Ticket | None:
            subject = f"$JS.API.CONSUMER.MSG.NEXT.{self._stream}.{_consumer(priority)}"
            # A ticket comes under its own subject, so it takes an inbox of its own to tell that it is the answer.
            message = await self.broker.client.request(subject, _ONE_IF_ANY, ANSWER_SECONDS, old_style=True)
            if not message.reply or (number := message.metadata.sequence.stream) in self._held:
                return None
            self._held[number] = Ticket(self, message)
            return self._held[number]

        return await uninterrupted(fetch())

    async def _set_up_consumer(self, priority: int, lease_seconds: int) -> None:
        """There is no cap on deliveries: a job's record counts its attempts, and says why it failed."""
        name = _consumer(priority)
        with suppress(NotFoundError):
            if (await self.broker.streams.consumer_info(self._stream, name)).config.ack_wait == lease_seconds:
                return
        config = ConsumerConfig(
            durable_name=name, filter_subject=self._subject(priority, "*"), ack_wait=lease_seconds, max_ack_pending=-1
        )
        await self.broker.streams.add_consumer(self._stream, config)

    def _subject(self, priority: int, job_id: str) -> str:
        return f"{self.broker.name}.queue.{priority}.{job_id}"


def _consumer(priority: int) -> str:
    return f"priority{priority:+}"
