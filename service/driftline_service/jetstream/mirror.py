"""Keeping a node's index up to date, from the headers of all records."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy

from driftline_service.jetstream.broker import (
    ANSWER_SECONDS,
    FAILURES,
    PATIENCE_SECONDS,
    PAUSE_SECONDS,
    Broker,
)
from driftline_service.jetstream.founding import records_stream
from driftline_service.jetstream.index import Index
from driftline_service.jetstream.records import Records
from driftline_service.problems import StoreError

DELETIONS_KEPT_SECONDS = 3600
"""A node that has been out of touch for half of this may have missed one, and reads all records again."""
_BATCH = 1000
_ASK_SECONDS = 1
_REQUEST = json.dumps({"batch": _BATCH, "expires": int(1.5e9 * _ASK_SECONDS)}).encode()
_EXPIRED = "408"


class Mirror:
    def __init__(self, broker: Broker, records: Records, index: Index) -> None:
        self.reached = 0
        """The index holds all up to this sequence number."""
        self._broker, self._records, self._index, self._stream = broker, records, index, records_stream(broker)
        self._heard_at = time.time()
        self._moved = asyncio.Event()

    async def catch_up(self) -> None:
        """Wait until the index holds all that any node has written so far."""
        stream = await self._broker.patiently(partial(self._broker.streams.stream_info, self._stream))
        try:
            while self.reached < stream.state.last_seq:
                self._moved.clear()
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await self._moved.wait()
        except TimeoutError:
            raise StoreError("the job store on NATS failed: this node gets no news of jobs") from None

    async def follow(self) -> None:
        """Until cancelled. A consumer lives on one server, so after any trouble a new one takes its place."""
        while True:
            try:
                inbox = await self._broker.client.subscribe(self._broker.client.new_inbox())
                try:
                    await self._consume(inbox)
                finally:
                    with suppress(*FAILURES):
                        await inbox.unsubscribe()
            except FAILURES as error:
                self._broker.warn("The news of jobs broke off", error)
            await asyncio.sleep(PAUSE_SECONDS)

    async def _consume(self, inbox: Subscription) -> None:
        """Return if a message was missed, or if the consumer falls silent."""
        if self._has_been_away():
            self._index.clear()
            self.reached, self._heard_at = 0, time.time()
        config = ConsumerConfig(
            deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=self.reached + 1,
            ack_policy=AckPolicy.NONE,
            headers_only=True,
            inactive_threshold=PATIENCE_SECONDS,
            mem_storage=True,
            num_replicas=1,
        )
        consumer = await self._broker.streams.add_consumer(self._stream, config)
        subject = f"$JS.API.CONSUMER.MSG.NEXT.{self._stream}.{consumer.name}"
        count, answered_at = 0, time.monotonic()
        while time.monotonic() - answered_at < ANSWER_SECONDS:
            await self._broker.client.publish(subject, _REQUEST, inbox.subject)
            async for message in _answers(inbox):
                if self._has_been_away():
                    return
                self._heard_at, answered_at = time.time(), time.monotonic()
                if message.reply:  # Otherwise it says that a request has expired.
                    numbers, count = message.metadata.sequence, count + 1
                    if numbers.consumer != count:
                        return
                    self._records.learn(message.subject.rpartition(".")[2], numbers.stream, message.headers)
                    self.reached = numbers.stream
                    self._moved.set()
                elif (message.headers or {}).get("Status") != _EXPIRED:
                    return

    def _has_been_away(self) -> bool:
        return time.time() - self._heard_at > DELETIONS_KEPT_SECONDS / 2


async def _answers(inbox: Subscription) -> AsyncIterator[Msg]:
    """Until it is time to ask again. That goes by the clock, since NATS 2.9 can let a request expire in silence."""
    ask_again = time.monotonic() + _ASK_SECONDS
    for _ in range(_BATCH):
        try:
            message = await inbox.next_msg(max(ask_again - time.monotonic(), 0.001))
        except TimeoutError:
            return
        yield message
