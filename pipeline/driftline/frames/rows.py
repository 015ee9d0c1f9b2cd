"""From a file's entries to a table's rows: flattened, filtered and in cm."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftline.errors import FrameError
from driftline.frames.batches import Rows, starts_of_events
from driftline.frames.schema import Columns
from driftline.frames.selection import EVENT, Selection
from driftline.frames.source import Allowance, Chunk, Jagged, Source, listing, not_numbers


def rows_of(source: Source, selection: Selection, allowance: Allowance, has_events: bool) -> Iterator[Rows]:
    """`has_events` says whether the table can tell events apart."""
    entries = rows = kept = nbytes = 0
    origins = _Origins()
    sample: Columns = {}
    for chunk in source.chunks(selection.needed()):
        flat, counts = _flattened(chunk)
        nbytes += sum(values.nbytes for values in flat.values())
        allowance.require(nbytes)
        count = len(next(iter(flat.values())))
        columns = {column: flat[name] for column, name in selection.columns.items()}
        origin = flat[selection.run] if selection.run else None
        if counts is not None:
            origin = np.repeat(np.arange(entries, entries + len(counts)), counts)
            entries += len(counts)
            if has_events:
                columns.setdefault(EVENT, origin)
            elif entries > 1:
                raise FrameError(f"the file has a list for each of many events, but {selection.table} has no event")
        part = Rows(columns, range(rows, rows + count))
        if selection.where:
            wanted = np.flatnonzero(np.all([flat[name] == value for name, value in selection.where.items()], axis=0))
            part, origin = part.take(wanted), None if origin is None else origin[wanted]
            sample = sample if rows else {name: flat[name] for name in selection.where}
        if origin is not None and EVENT in selection.columns:
            origins.note(part.columns[EVENT], origin, "runs" if counts is None else "entries")
        rows, kept = rows + count, kept + len(part.places)
        for column, per_cm in selection.units_per_cm.items():
            part.columns[column] = np.divide(part.columns[column], per_cm, dtype=np.float64)
        yield part
    if rows and not kept:
        found = "; ".join(f"{name!r} has {listing(map(str, np.unique(seen)), 8)}" for name, seen in sample.items())
        raise FrameError(f"--where (file.where) keeps none of the file's {rows:,} rows: {found}")


def _flattened(chunk: Chunk) -> tuple[Columns, NDArray[Any] | None]:
    """If there are lists, each entry's single numbers are repeated to their length, which is returned too."""
    lists = {name: column for name, column in chunk.items() if isinstance(column, Jagged)}
    first, counts = next(((name, column.counts) for name, column in lists.items()), (next(iter(chunk)), None))
    flat: Columns = {}
    for name, column in chunk.items():
        values = column.values if isinstance(column, Jagged) else column
        if values.dtype.kind not in "biuf" or values.ndim != 1:
            raise not_numbers(name, values.dtype if values.ndim == 1 else f"an array of shape {values.shape}")
        if counts is not None and name not in lists:
            values = np.repeat(values, counts)
        same = np.array_equal(lists[name].counts, lists[first].counts) if name in lists else True
        if not same or len(values) != len(next(iter(flat.values()), values)):
            cure = "pick columns of one table with --column (file.columns), where an empty name leaves one out"
            raise FrameError(f"{name[:60]!r} and {first[:60]!r} differ in length; {cure}")
        flat[name] = values
    return flat, counts


class _Origins:
    """Two entries or runs that use the same event number would be merged into one event."""

    def __init__(self) -> None:
        self._of_event: dict[float, float] = {}

    def note(self, events: NDArray[Any], origins: NDArray[Any], kind: str) -> None:
        starts = np.union1d(starts_of_events(events), starts_of_events(origins))
        for event, origin in zip(events[starts].tolist(), origins[starts].tolist(), strict=True):
            if (other := self._of_event.setdefault(event, origin)) != origin:
                cure = "take one run with --where" if kind == "runs" else "number events by entry with --column event="
                raise FrameError(f"the {kind} {other} and {origin} both have the event number {event}; {cure}")
