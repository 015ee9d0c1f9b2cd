"""Making a cluster's streams, and tying them to one data folder.

A node removes the files that no job refers to. With another's folder or another's streams it would destroy results,
so the folder and the streams carry the same mark.
"""

import secrets
from functools import partial
from pathlib import Path

from nats.js.api import RetentionPolicy, StorageType, StreamConfig
from nats.js.errors import APIError, NotFoundError, ServiceUnavailableError

from driftline_service.files import atomic_file, locked
from driftline_service.jetstream.broker import Broker
from driftline_service.jobs.folder import CLUSTER_MARK, holds_jobs
from driftline_service.problems import StoreError

FORMAT = "Driftline cluster, format 1"
_REPLICAS = 3
_NOT_CLUSTERED, _TOO_FEW_PEERS = 10074, 10005


def records_stream(broker: Broker) -> str:
    """Its subjects are `NAME.records.ID`, each with the job's latest record."""
    return f"{broker.name}-records"


def queue_stream(broker: Broker) -> str:
    """Its subjects are `NAME.queue.PRIORITY.ID`, each with the ticket of an unfinished job."""
    return f"{broker.name}-queue"


def mark_of(folder: Path) -> str:
    """Read the folder's mark, or give it one."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    path = folder / CLUSTER_MARK
    with locked(path.with_suffix(".lock")):
        if not path.exists():
            if (folder / "jobs.sqlite").exists() or holds_jobs(folder):
                raise StoreError(f"{folder} has files that are not a cluster's; use an empty folder as --data-dir")
            with atomic_file(path) as file:
                file.write(f"{FORMAT}: {secrets.token_hex(16)}".encode())
    if not (mark := path.read_text()).startswith(f"{FORMAT}:"):
        raise StoreError(f"{path} is not of a {FORMAT}; use the version that wrote it, or another --data-dir")
    return mark


async def found_or_join(broker: Broker, folder: Path, mark: str) -> None:
    may_found = not holds_jobs(folder)  # Looked at first, since another node may found the cluster meanwhile.
    name = broker.name
    for stream in (
        StreamConfig(records_stream(broker), mark, [f"{name}.records.*"], max_msgs_per_subject=1),
        StreamConfig(queue_stream(broker), mark, [f"{name}.queue.*.*"], RetentionPolicy.WORK_QUEUE),
    ):
        found = await broker.patiently(partial(_look_up, broker, stream))
        if found is None and not may_found and stream.name == records_stream(broker):
            raise StoreError(f"{folder} holds jobs that NATS does not know; check --nats and --cluster")
        if (found or await broker.patiently(partial(_make, broker, stream))).description != mark:
            raise StoreError(f"{folder} is not the folder of the cluster {name}; all nodes must share one --data-dir")


async def _look_up(broker: Broker, stream: StreamConfig) -> StreamConfig | None:
    try:
        return (await broker.streams.stream_info(str(stream.name))).config
    except NotFoundError:
        return None


async def _make(broker: Broker, stream: StreamConfig) -> StreamConfig:
    """Nodes that do this at once ask for the same, which NATS allows."""
    add = partial(broker.streams.add_stream, stream, storage=StorageType.FILE)
    try:
        return (await add(num_replicas=_REPLICAS)).config
    except APIError as error:
        if error.err_code == _TOO_FEW_PEERS:  # Servers that have just started may not know each other yet.
            raise ServiceUnavailableError(description=f"a new cluster needs {_REPLICAS} servers: {error}") from error
        if error.err_code != _NOT_CLUSTERED:
            raise
    return (await add(num_replicas=1)).config
