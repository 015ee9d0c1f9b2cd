"""The connection to NATS, and calls that outlast the election of a leader."""

import asyncio
import logging
import math
import secrets
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from nats.aio.client import Client, ServerVersion
from nats.aio.msg import Msg
from nats.errors import Error as NatsError
from nats.js.errors import APIError

from driftline_service.config import ClusterConfig
from driftline_service.problems import StoreError

FAILURES = (NatsError, OSError)
"""A timeout is among them."""
ANSWER_SECONDS = 4
PATIENCE_SECONDS = 30
"""An election takes up to about 10 s."""
_RECONNECT_SECONDS = 10
"""With no connection for longer, no server is up, and calls fail at once."""
PAUSE_SECONDS = 0.25
OLDEST_SERVER = (2, 10, 27)
"""The oldest that is tested. In 2.9 a stream's replicas drift apart when its leader dies, and no write is flushed."""
_WRONG_LAST_SEQUENCE = (10071, 10164)

log = logging.getLogger("driftline.nats")


class Broker:
    def __init__(self, client: Client, name: str) -> None:
        self.client, self.name = client, name
        """`name` begins the names of this cluster's streams and subjects."""
        self.sender = secrets.token_hex(8)
        """Tells this node's broadcasts from those of others, even if two have one name."""
        self.lost_at = math.inf
        """Since when there has been no connection."""
        self.streams = client.jetstream(timeout=ANSWER_SECONDS)

    async def patiently[T](self, call: Callable[[], Awaitable[T]]) -> T:
        """Repeat a call that does no harm if it takes effect twice."""
        give_up = time.monotonic() + PATIENCE_SECONDS
        while True:
            if time.monotonic() > self.lost_at + _RECONNECT_SECONDS:
                raise StoreError("the job store failed: this node can reach no NATS server")
            try:
                return await call()
            except FAILURES as error:
                is_refused = isinstance(error, APIError) and error.code not in (None, 503)
                if is_refused or time.monotonic() > give_up:
                    raise StoreError(f"the job store on NATS failed: {_describe(error)}") from error
            await asyncio.sleep(PAUSE_SECONDS)

    async def swap(self, subject: str, revision: int, body: bytes, headers: dict[str, str]) -> int | None:
        """Append a message and give its sequence number, if the subject's last is `revision`; 0 stands for none."""

        async def append() -> int | None:
            expectation = {"Nats-Expected-Last-Subject-Sequence": str(revision)}
            try:
                return (await self.streams.publish(subject, body, headers=headers | expectation)).seq
            except APIError as error:
                if error.err_code in _WRONG_LAST_SEQUENCE:
                    return None
                raise

        return await self.patiently(append)

    def warn(self, what: str, error: Exception) -> None:
        """The loss of the connection is logged once, and not again for all that follows from it."""
        if self.client.is_connected:
            log.warning("%s: %s", what, _describe(error))

    async def broadcast(self, topic: str, body: bytes) -> None:
        await self.hint(f"{self.name}.{topic}.{self.sender}", body)

    async def listen(self, topic: str, listener: Callable[[str, bytes], None]) -> None:
        """Hand on the sender and the body of what other nodes broadcast."""

        async def note(message: Msg) -> None:
            if (sender := message.subject.rpartition(".")[2]) != self.sender:
                listener(sender, message.data)

        await self.client.subscribe(f"{self.name}.{topic}.*", cb=note)

    async def hint(self, subject: str, body: bytes = b"") -> None:
        """Send what may get lost."""
        if self.client.is_connected:
            with suppress(*FAILURES):
                await self.client.publish(subject, body)


def _describe(error: BaseException) -> str:
    return getattr(error, "description", None) or str(error).removeprefix("nats: ") or type(error).__name__


@asynccontextmanager
async def connect(config: ClusterConfig) -> AsyncIterator[Broker]:
    """The first connection must succeed. One that is lost later is tried again for as long as it takes."""
    client, is_joined = Client(), False
    broker = Broker(client, config.name)
    causes: dict[str, None] = {}

    async def note(error: Exception) -> None:
        if (cause := _describe(error)) not in causes and is_joined:
            log.warning("Trouble with NATS: %s", cause)
        causes[cause] = None

    async def note_loss() -> None:
        broker.lost_at = time.monotonic()

    async def note_return() -> None:
        log.info("Connected to NATS again")
        broker.lost_at = math.inf
        causes.clear()

    try:
        try:
            await client.connect(
                list(config.servers),
                name=config.node,
                user=config.user,
                password=config.password,
                token=config.token,
                tls=_tls(config),
                error_cb=note,
                disconnected_cb=note_loss,
                reconnected_cb=note_return,
                connect_timeout=ANSWER_SECONDS,
                max_reconnect_attempts=2,
                reconnect_time_wait=1,
                ping_interval=5,
            )
        except FAILURES as error:  # The URLs stay out of the message, since they may hold a password.
            cause = "; ".join(causes) or _describe(error)
            raise StoreError(f"cannot connect to the servers of --nats: {cause}") from error
        causes.clear()
        _require_recent(client.connected_server_version)
        client.options["max_reconnect_attempts"], is_joined = -1, True
        yield broker
    finally:
        is_joined = False
        with suppress(*FAILURES):
            await client.close()


def _require_recent(server: ServerVersion) -> None:
    if (found := (server.major, server.minor, server.patch)) < OLDEST_SERVER:
        have, need = (".".join(map(str, version)) for version in (found, OLDEST_SERVER))
        raise StoreError(f"nats-server {have} can lose jobs when a server fails; use {need} or newer")


def _tls(config: ClusterConfig) -> ssl.SSLContext | None:
    """With a context the client insists on TLS, as it does for a tls:// URL."""
    if not (config.authority or config.certificate or config.private_key):
        return None
    try:
        context = ssl.create_default_context(cafile=config.authority)
        if config.certificate or config.private_key:
            context.load_cert_chain(config.certificate or "", config.private_key)
    except OSError as error:
        raise StoreError(
            f"--nats-ca, --nats-cert and --nats-key must be certificates and a key in PEM: {error}"
        ) from error
    return context
