"""Checked access to the columns of a truth or a result, and joins between them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftline.errors import FrameError

Tables = Mapping[str, NDArray[Any]]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_COVARIANCE_TERMS = 15


def column(tables: Tables, name: str) -> NDArray[Any]:
    """The column, which must be as long as its table's first."""
    if name not in tables:
        raise FrameError(f"{name} is missing: scoring needs a simulation's truth, and tracks with hits", column=name)
    values, table = np.asarray(tables[name]), name.partition(".")[0]
    first = next(key for key in tables if key.startswith(f"{table}."))
    shape = (np.shape(tables[first]) or (1,))[:1] + ((_COVARIANCE_TERMS,) if name == "tracks.cov" else ())
    if values.shape != shape:
        raise FrameError(f"{name} has the shape {values.shape}, but its table needs {shape}", column=name)
    return values


def numbers(tables: Tables, name: str) -> Floats:
    return column(tables, name).astype(np.float64)


def indices(tables: Tables, name: str, count: int, *, lowest: int = 0) -> Ints:
    """A column that points into a table of `count` rows."""
    values = column(tables, name)
    bad = np.flatnonzero(~((values >= lowest) & (values < count)))
    if len(bad):
        message = f"{name} is {values[bad[0]]} in row {bad[0]}, but points into {count} rows; is this the right result?"
        raise FrameError(message, column=name, row=int(bad[0]))
    return values.astype(np.int64)


def expand(start: Ints, count: Ints) -> tuple[Ints, Ints]:
    """For each member of some ranges: which range, and the member."""
    owner = np.repeat(np.arange(len(start)), count)
    return owner, np.arange(len(owner)) + (start - (np.cumsum(count) - count))[owner]


def join(keys: Ints, sorted_keys: Ints) -> tuple[Ints, Ints]:
    """Every pair of positions at which the two arrays are equal."""
    runs = np.bincount(sorted_keys, minlength=keys.max(initial=0) + 1)
    return expand((np.cumsum(runs) - runs)[keys], runs[keys])


def lowest_of_each(group: Ints, cost: NDArray[Any]) -> Ints:
    """The position of each group's lowest cost, the first on a tie, in the order of the groups."""
    order = np.argsort(cost, kind="stable")
    return order[np.unique(group[order], return_index=True)[1]]


def commonest(group: Ints, value: Ints, n_groups: int) -> tuple[Ints, Ints]:
    """Each group's most frequent value, the lowest on a tie, and its count; -1 and 0 for an empty group."""
    span = int(value.max(initial=0)) + 1
    pairs, counts = np.unique(group * span + value, return_counts=True)
    best = lowest_of_each(pairs // span, -counts)
    winner, votes = np.full(n_groups, -1), np.zeros(n_groups, np.int64)
    winner[pairs[best] // span], votes[pairs[best] // span] = pairs[best] % span, counts[best]
    return winner, votes
