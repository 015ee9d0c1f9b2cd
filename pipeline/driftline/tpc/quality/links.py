"""Which particles are in the clusters that a result's hits point to."""

from typing import NamedTuple

import numpy as np

from driftline.errors import FrameError
from driftline.tpc.quality.columns import Floats, Ints, Tables, column, expand, indices, join, lowest_of_each, numbers
from driftline.tpc.simulation.truth import TRUTH_FORMAT

REACH = 3
"""In pads and time bins: how far overlap and the threshold may move a found cluster from a true one."""


class Links(NamedTuple):
    """An entry for each particle in a cluster, sorted by cluster."""

    cluster: Ints
    particle: Ints
    leg: Ints
    n_clusters: int


def read_links(truth: Tables, result: Tables) -> Links:
    """A result that has `clusters` made them itself, so they are matched to the true ones by place."""
    if "meta.format" in truth and (version := column(truth, "meta.format").tolist()) != [TRUTH_FORMAT]:
        raise FrameError(f"the truth has format {version}, but only {TRUTH_FORMAT} can be read", column="meta.format")
    n_rows = len(column(truth, "rows.particle"))
    cluster = indices(truth, "links.cluster", n_rows)
    particle = indices(truth, "links.particle", len(column(truth, "particles.pt")))
    leg = column(truth, "links.leg").astype(np.int64)
    if "clusters.row" not in result:
        if "meta.digits" in truth and truth["meta.digits"].any():
            message = "the frame held digits, so scoring needs the result's clusters; add clusters to outputs"
            raise FrameError(message, column="clusters.row")
        return Links(cluster, particle, leg, n_rows)

    found, true = _pair_by_place(truth, result)
    pair, link = join(true, cluster)
    _, once = np.unique(found[pair] * (particle.max(initial=0) + 1) + particle[link], return_index=True)
    return Links(found[pair[once]], particle[link[once]], leg[link[once]], len(column(result, "clusters.row")))


def _pair_by_place(truth: Tables, result: Tables) -> tuple[Ints, Ints]:
    """Each true cluster with its nearest found one, which covers merging, and the reverse, which covers splitting."""

    def both(name: str) -> list[Floats]:
        return [numbers(result, f"clusters.{name}"), numbers(truth, f"rows.{name}")]

    (found_pad, true_pad), (found_time, true_time) = both("pad"), both("time")
    names = ("event", "sector", "row") if "rows.event" in truth else ("sector", "row")
    places = [np.concatenate(both(name)) for name in names]
    places.append(np.floor(np.concatenate([found_time, true_time])))
    # One number orders the clusters by pad row and then time bin, with a gap between pad rows.
    key = np.zeros(len(places[0]), np.int64)
    for place in places:
        if not np.isfinite(place).all():
            raise FrameError("a cluster's place is not a finite number", column="clusters.time")
        whole = (place - place.min(initial=0)).astype(np.int64)
        key = key * (whole.max(initial=0) + 1 + REACH) + whole
    found_key, true_key = np.split(key, [len(found_time)])

    order = np.argsort(true_key, kind="stable")
    start, stop = (np.searchsorted(true_key[order], found_key + step) for step in (-REACH, REACH + 1))
    found, position = expand(start, stop - start)
    true = order[position]
    distance = np.hypot(found_pad[found] - true_pad[true], found_time[found] - true_time[true])
    near = distance <= REACH
    found, true, distance = found[near], true[near], distance[near]
    nearest = np.union1d(lowest_of_each(found, distance), lowest_of_each(true, distance))
    return found[nearest], true[nearest]
