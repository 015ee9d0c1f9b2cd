"""The canonical order of records: by each of their fields in turn."""

import numpy as np

from driftline import I32, I64, Run, absent, kernel, prefetch, scan, sort
from driftline.tpc.compression.records import (
    AHEAD,
    BYTE,
    EVENT_SHIFT,
    FIELDS,
    LINE,
    MIN_PAD,
    PAD,
    SECTOR_SHIFT,
    TIME,
    Extent,
)

PAD_BITS, PLACE_BITS = 20, 43  # a key holds the pad, and the low bits of line and time


def record_of(chosen: I32, item: int) -> int:
    return int(chosen[item]) if len(chosen) > 0 else item


@kernel
def key_by_place(item: int, records: I32, chosen: I32, extent: Extent, shift: int, buckets: I32, keys: I64) -> None:
    """A sector or row that the stream's own geometry lacks spoils the order, but not the bucket's range."""
    prefetch(records, record_of(chosen, min(item + AHEAD, len(keys) - 1)) * FIELDS)
    at = record_of(chosen, item) * FIELDS
    line = records[at + LINE]
    sector = (line >> EVENT_SHIFT) * extent.n_sectors + min(line >> SECTOR_SHIFT & BYTE, extent.n_sectors - 1)
    row = sector * extent.n_rows + min(line & BYTE, extent.n_rows - 1)
    place = row * (extent.last_time - extent.first_time + 1) + records[at + TIME] - extent.first_time
    buckets[item] = place >> shift
    keys[item] = ((place & ((1 << PLACE_BITS) - 1)) << PAD_BITS) + records[at + PAD] - MIN_PAD


@kernel
def rank_records(position: int, ranked: I32, chosen: I32, buckets: I32, keys: I64, order: I32, ends: I32) -> None:
    """`ends` flags the last of each group of records that tie."""
    item, following = ranked[position], ranked[min(position + 1, len(ranked) - 1)]
    order[position] = record_of(chosen, item)
    ends[position] = int(item == following or keys[item] != keys[following] or buckets[item] != buckets[following])


@kernel
def key_by_field(position: int, records: I32, order: I32, field: int, keys: I64) -> None:
    keys[position] = records[order[position] * FIELDS + field]


async def canonical_order(run: Run, records: I32, chosen: I32, extent: Extent) -> I32:
    """The chosen records, or all if `chosen` is absent. Place nearly always decides; ties take a sort a field."""
    count = len(chosen) if chosen.present else len(records) // FIELDS
    places = extent.n_events * extent.n_sectors * extent.n_rows * (extent.last_time - extent.first_time + 1)
    shift = min((places // (2 * count + 1)).bit_length(), PLACE_BITS)
    buckets, keys, n_buckets = run.empty(count, np.int32), run.empty(count, np.int64), (places >> shift) + 1
    run.launch(key_by_place, count, records, chosen, extent, shift, buckets, keys)
    order = absent(np.int32)
    for field in range(PAD + 1, FIELDS + 1):
        ranked, starts = sort(run, buckets, n_buckets, keys)
        run.release(starts)
        earlier, order, ends = order, run.empty(count, np.int32), run.empty(count, np.int32)
        run.launch(rank_records, count, ranked, earlier if earlier.present else chosen, buckets, keys, order, ends)
        run.release(earlier, ranked, buckets)
        groups = scan(run, ends)
        run.release(ends)
        buckets, n_buckets = groups.part(0, count), await run.count(groups)
        if n_buckets == count or field == FIELDS:
            break
        run.launch(key_by_field, count, records, order, field, keys)
    run.release(buckets, keys)
    return order
