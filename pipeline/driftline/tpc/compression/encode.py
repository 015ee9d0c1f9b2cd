"""Clusters and their tracks to a stream."""

import asyncio
from collections.abc import Sequence

import numpy as np

from driftline import I32, Run, step
from driftline.errors import FrameError
from driftline.tpc.compression.constants import Model, describe_rows, upload_model
from driftline.tpc.compression.container import MAX_CLUSTERS, OPTIONAL_COLUMNS, Header, seal
from driftline.tpc.compression.entropy import Bytes, squeeze
from driftline.tpc.compression.records import FIELDS, Extent, quantise
from driftline.tpc.compression.residuals import BATCH, Tape, encode_followers, encode_heads
from driftline.tpc.compression.symbols import ESCAPE_BYTES, FOLLOWER_PLANES, HEAD_PLANES, Planes, pack
from driftline.tpc.compression.table import Compressed
from driftline.tpc.compression.trails import Trails, find_trails
from driftline.tpc.events import number_events
from driftline.tpc.settings import TpcSettings
from driftline.tpc.tables import Clusters, TrackHits

Part = tuple[Bytes, Sequence[int]]
"""Symbols, and the places where their statistics change."""


def _predict(run: Run, records: I32, trails: Trails, model: Model, extent: Extent) -> tuple[I32, I32]:
    """The residuals of the heads and of the followers."""
    n_heads, faults = len(trails.first_follower) - 1, run.zeros(1, np.int32)
    heads = run.empty((FIELDS + 1) * n_heads, np.int32)
    followers = run.empty(FIELDS * (len(trails.order) - n_heads), np.int32)
    run.launch(encode_heads, -(-n_heads // BATCH), Tape(records, heads, faults), trails, extent)
    run.launch(encode_followers, n_heads, Tape(records, followers, faults), trails, model, extent)
    run.release(records, *trails)
    return heads, followers


async def _parts(run: Run, residuals: I32, planes: Planes) -> tuple[Part, Part]:
    symbols, field_starts = await pack(run, residuals, planes)
    packed, escapes = await run.download(*symbols)
    run.release(residuals, *symbols)
    plane_starts = [plane * len(packed) // len(planes) for plane in range(len(planes))]
    escape_starts = [byte * field_starts[-1] + start for byte in range(ESCAPE_BYTES) for start in field_starts]
    return (packed, plane_starts), (escapes, escape_starts)


@step
async def compress(run: Run, clusters: Clusters, hits: TrackHits, settings: TpcSettings) -> Compressed:
    """Store clusters on tracks as their distances from a helix, and the others as steps from each other."""
    count, geometry, kept = len(clusters.pad), settings.detector.geometry, settings.compression
    if count > MAX_CLUSTERS:
        raise FrameError(f"the frame has {count} clusters, but a compressed stream holds {MAX_CLUSTERS}; split it")
    events, rows = await number_events(run, clusters.event), describe_rows(geometry)
    records, first_time, last_time = await quantise(run, clusters, events, kept)
    n_sectors, n_rows = 2 * geometry.sectors_per_side, len(geometry.row_x)
    extent = Extent(events.total, n_sectors, n_rows, first_time, last_time, kept.charge_bits, kept.width_bits)
    trails = await find_trails(run, records, extent, clusters.sector, hits)
    heads, followers = _predict(run, records, trails, upload_model(run, rows), extent)

    numbers = (await run.download(events.numbers))[0] if len(events.numbers) else np.zeros(1)
    described = np.frombuffer(numbers.astype("<i8").tobytes() + rows.astype("<u2").tobytes(), np.uint8)
    parts = [(described, ()), *await _parts(run, heads, HEAD_PLANES), *await _parts(run, followers, FOLLOWER_PLANES)]
    squeezed = await asyncio.gather(*(run.on_host(squeeze, *part) for part in parts))

    columns = sum(getattr(clusters, name).present << bit for bit, name in enumerate(OPTIONAL_COLUMNS))
    n_followers, n_escapes = len(followers) // FIELDS, [len(escapes) // ESCAPE_BYTES for escapes, _ in parts[2::2]]
    header = Header(extent, columns, count - n_followers, n_followers, *n_escapes)
    return Compressed(run.borrow(await run.on_host(seal, header, squeezed), np.uint8))
