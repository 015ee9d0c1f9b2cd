"""A stream to clusters. Nothing in it is trusted: its checksum guards against accidents alone."""

import asyncio
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftline import I32, Run, absent, scan, step
from driftline.errors import FrameError
from driftline.tpc.checks import check_frame
from driftline.tpc.compression.constants import Model, upload_model
from driftline.tpc.compression.container import EVENT_BYTES, Header, unseal
from driftline.tpc.compression.entropy import Bytes, expand
from driftline.tpc.compression.faults import damaged, refusal
from driftline.tpc.compression.ordering import canonical_order
from driftline.tpc.compression.records import FIELDS, restore_clusters
from driftline.tpc.compression.residuals import BATCH, FOLLOWERS, Tape, decode_followers, decode_heads
from driftline.tpc.compression.symbols import FOLLOWER_PLANES, HEAD_PLANES, Planes, Symbols, unpack
from driftline.tpc.compression.table import Compressed
from driftline.tpc.compression.trails import Trails
from driftline.tpc.events import Events
from driftline.tpc.settings import TpcSettings
from driftline.tpc.tables import Clusters

SLAB = 1 << 17
INTEGER_COLUMNS: dict[str, Any] = {"sector": np.uint8, "row": np.uint8, "flags": np.int32, "event": np.int64}


def _read_description(described: Bytes, n_events: int) -> tuple[NDArray[np.int64], NDArray[np.uint16]]:
    numbers, rows = described[: EVENT_BYTES * n_events].view("<i8"), described[EVENT_BYTES * n_events :].view("<u2")
    if (numbers[1:] <= numbers[:-1]).any():
        raise damaged("its event numbers do not rise")
    return numbers, rows.reshape(3, -1)


async def _residuals(run: Run, parts: list[Bytes], planes: Planes) -> I32:
    return await unpack(run, Symbols(*(run.borrow(part, np.uint8) for part in parts)), planes)


async def _records(run: Run, header: Header, parts: list[Bytes], model: Model) -> I32:
    """Every field of every record is in range."""
    heads, followers = await _residuals(run, parts[:2], HEAD_PLANES), await _residuals(run, parts[2:], FOLLOWER_PLANES)
    trails = Trails(absent(np.int32), scan(run, heads.part(FOLLOWERS * header.n_heads, len(heads))))
    if await run.count(trails.first_follower) != header.n_followers:
        raise damaged("its tracks' lengths do not add up to its number of clusters")
    records, faults = run.empty(FIELDS * header.n_clusters, np.int32), run.zeros(1, np.int32)
    run.launch(decode_heads, -(-header.n_heads // BATCH), Tape(records, heads, faults), trails, header.extent)
    run.launch(decode_followers, header.n_heads, Tape(records, followers, faults), trails, model, header.extent)
    if await run.count(faults):
        raise damaged("it decodes to values that the format cannot hold")
    run.release(heads, followers, *trails)
    return records


async def _check_rows(run: Run, clusters: Clusters, start: int, stop: int, settings: TpcSettings) -> None:
    present = {name: column.part(start, stop) for name, column in clusters._asdict().items() if column.present}
    columns = dict(zip(present, await run.download(*present.values()), strict=True))
    await run.on_host(check_frame, "clusters", columns, settings)


async def _check_as_frame(run: Run, clusters: Clusters, settings: TpcSettings) -> None:
    """A slab at a time, which needs no second copy of the frame."""
    count = len(clusters.pad)
    for start in range(0, max(count, 1), SLAB):
        try:
            await _check_rows(run, clusters, start, min(start + SLAB, count), settings)
        except FrameError as error:
            counted = f" (counting from cluster {start})" if start else ""
            raise refusal(f"holds clusters that do not fit these settings: {error}{counted}") from None


@step
async def decompress(run: Run, compressed: Compressed, settings: TpcSettings) -> Clusters:
    """Read a stream's clusters back, in canonical order, and check them as a frame is checked."""
    header, squeezed = await run.on_host(unseal, *await run.download(compressed.bytes))
    sized = zip(squeezed, header.part_sizes(), strict=True)
    described, *parts = await asyncio.gather(*(run.on_host(expand, part, size) for part, size in sized))
    numbers, rows = _read_description(described, header.extent.n_events)
    records = await _records(run, header, parts, upload_model(run, rows))
    order = await canonical_order(run, records, absent(np.int32), header.extent)

    types = {name: INTEGER_COLUMNS.get(name, np.float32) for name in Clusters._fields}
    clusters = Clusters(
        *(run.empty(len(order), dtype) if header.has(name) else absent(dtype) for name, dtype in types.items())
    )
    events = Events(run.upload(numbers, np.int64), len(numbers))
    run.launch(restore_clusters, len(order), records, order, header.extent, events, clusters)
    run.release(records, order)
    await _check_as_frame(run, clusters, settings)
    return clusters
