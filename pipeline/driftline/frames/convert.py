"""A result's columns as tables, for pandas and for Awkward."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftline.errors import InputError
from driftline.frames.schema import Columns

META = "meta.json"


def tables_of(result: Mapping[str, NDArray[Any]]) -> dict[str, Columns]:
    tables: dict[str, Columns] = {}
    for key, values in result.items():
        if key != META:
            table, _, column = key.partition(".")
            tables.setdefault(table, {})[column] = values
    return tables


def row_counts(result: Mapping[str, NDArray[Any]]) -> dict[str, int]:
    return {key.partition(".")[0]: len(values) for key, values in result.items() if key != META}


def narrowed(columns: Columns) -> Columns:
    """A column of several values a row becomes `name_0`, `name_1` and so on."""
    narrow: Columns = {}
    for name, values in columns.items():
        narrow |= {name: values} if values.ndim == 1 else {f"{name}_{at}": one for at, one in enumerate(values.T)}
    return narrow


def _table(tables: dict[str, Columns], name: str | None) -> Columns:
    if name is not None and name not in tables:
        raise InputError(f"the result has no table {name!r}; it has {', '.join(tables)}")
    return tables[name or next(iter(tables))]


def to_pandas(result: Mapping[str, NDArray[Any]], table: str | None = None) -> Any:
    import pandas as pd

    return pd.DataFrame(narrowed(_table(tables_of(result), table)))


def to_awkward(result: Mapping[str, NDArray[Any]]) -> Any:
    """The tracks, or else the first table. A hit has the columns of its cluster, if the result holds the clusters."""
    import awkward as ak

    tables = tables_of(result)
    if not {"tracks", "hits"} <= tables.keys():
        return ak.zip(_table(tables, "tracks" if "tracks" in tables else None), depth_limit=1)
    tracks, hits = ak.zip(tables["tracks"], depth_limit=1), tables["hits"]
    order = np.argsort(track := hits.pop("track"), kind="stable")
    hits = {name: values[hits["cluster"]] for name, values in tables.get("clusters", {}).items()} | hits
    counts = np.bincount(track, minlength=len(tracks))
    return ak.with_field(tracks, ak.unflatten(ak.zip(hits, depth_limit=1)[order], counts), "hits")
