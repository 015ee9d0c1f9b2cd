"""The results of a file's batches, as one."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftline.errors import FrameError
from driftline.frames.batches import Rows
from driftline.frames.convert import META, row_counts
from driftline.frames.schema import Columns

# Columns that hold a row of another table, or -1 for none.
_LINKS = {"hits.track": "tracks", "tracks.vertex": "vertices", "hits.cluster": "clusters"}
_STREAM = "compressed"


class JoinedResults:
    def __init__(self) -> None:
        self._parts: list[Columns] = []
        self._before: Counter[str] = Counter()

    def add(self, result: Mapping[str, NDArray[Any]], given: Rows, given_table: str) -> None:
        part, counts = dict(result), row_counts(result)
        result_tables = set(counts)
        if self._parts and _STREAM in counts:
            raise FrameError(f"the file needs several batches, whose {_STREAM} streams cannot be joined; split it")
        for key in _LINKS.keys() & part.keys():
            table, rows = _LINKS[key], part[key]
            if table == "clusters" and table not in result_tables and given_table in ("clusters", "points"):
                if not (isinstance(given.places, range) and given.places.start == 0):
                    part[key] = given.places_of(rows)
                continue
            if self._before[table]:
                part[key] = np.where(rows < 0, rows, rows.astype(np.int64) + self._before[table])
            if table not in counts:
                counts[table] = int(rows.max(initial=-1)) + 1
        self._parts.append(part)
        self._before.update(counts)

    def columns(self) -> Columns:
        first, *others = self._parts
        return {
            key: np.concatenate([part[key] for part in self._parts]) if others and key != META else values
            for key, values in first.items()
        }
