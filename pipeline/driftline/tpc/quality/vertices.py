"""Reconstructed vertices against the true collisions."""

from dataclasses import dataclass

import numpy as np

from driftline.tpc.quality.columns import Tables, column, commonest, indices, lowest_of_each, numbers
from driftline.tpc.quality.scores import Verdict
from driftline.tpc.quality.statistics import Spread, ratio, spread

MIN_TRACKS = 5
MAX_DISTANCE = 2.0
"""In cm, between a vertex and its collision."""


@dataclass(frozen=True)
class VertexQuality:
    """A vertex belongs to a collision that lies within `MAX_DISTANCE` and made more than half of its tracks."""

    n_vertices: int
    n_findable: int
    """Collisions of which at least `MIN_TRACKS` primaries have a pure track."""
    efficiency: float
    """The share of those that have a vertex."""
    fake_rate: float
    """The share of vertices that belong to no collision."""
    clone_rate: float
    """The share of vertices that repeat another of the same collision."""
    residuals: dict[str, Spread]
    """Of x, y, z and t0, for each findable collision's vertex with most of its tracks."""


def judge_vertices(truth: Tables, result: Tables, verdict: Verdict) -> VertexQuality:
    fitted, true = (
        {name: numbers(tables, f"{table}.{name}") for name in ("x", "y", "z", "t0")}
        for tables, table in ((result, "vertices"), (truth, "collisions"))
    )
    n_vertices, n_collisions = len(fitted["z"]), len(true["z"])
    collision_of = indices(truth, "particles.collision", n_collisions)
    particle, vertex = verdict.matches.particle, indices(result, "tracks.vertex", n_vertices, lowest=-1)

    tracked = np.unique(particle[verdict.is_pure])
    primaries = tracked[column(truth, "particles.primary")[tracked] != 0]
    findable = np.bincount(collision_of[primaries], minlength=n_collisions) >= MIN_TRACKS

    voters = (vertex >= 0) & (particle >= 0)
    collision, votes = commonest(vertex[voters], collision_of[particle[voters]], n_vertices)
    real = np.flatnonzero(2 * votes > np.bincount(vertex[vertex >= 0], minlength=n_vertices))
    distance = np.linalg.norm([fitted[name][real] - true[name][collision[real]] for name in "xyz"], axis=0)
    real = real[distance <= MAX_DISTANCE]
    distinct = real[lowest_of_each(collision[real], -votes[real])]
    best = distinct[findable[collision[distinct]]]
    return VertexQuality(
        n_vertices=n_vertices,
        n_findable=int(findable.sum()),
        efficiency=ratio(len(best), findable.sum()),
        fake_rate=ratio(n_vertices - len(real), n_vertices),
        clone_rate=ratio(len(real) - len(distinct), n_vertices),
        residuals={name: spread(fitted[name][best] - true[name][collision[best]]) for name in fitted},
    )
