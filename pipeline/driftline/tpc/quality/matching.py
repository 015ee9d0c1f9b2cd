"""The particle behind each track."""

from dataclasses import dataclass

import numpy as np

from driftline.tpc.quality.columns import Floats, Ints, Tables, column, commonest, indices, join
from driftline.tpc.quality.links import read_links


@dataclass(frozen=True, eq=False)
class Matches:
    """An entry for each track."""

    particle: Ints
    """The particle with most of the track's hits, the lowest on a tie, or -1 if they are all noise."""
    purity: Floats
    """That particle's share of the hits. A merged cluster counts for each particle in it."""
    leg: Ints
    """The leg with most of that particle's hits, or -1."""
    first_leg_hits: Ints
    """How many of the hits lie on that particle's first leg."""


def match_tracks(truth: Tables, result: Tables) -> Matches:
    """Find the particle behind each track of a result. Raises `FrameError` if the two do not belong together."""
    n_tracks = len(column(result, "tracks.q_over_pt"))
    links = read_links(truth, result)
    hit_track = indices(result, "hits.track", n_tracks)
    hit, link = join(indices(result, "hits.cluster", links.n_clusters), links.cluster)
    track, voter, leg = hit_track[hit], links.particle[link], links.leg[link]
    particle, votes = commonest(track, voter, n_tracks)
    own = voter == particle[track]
    return Matches(
        particle=particle,
        purity=votes / np.maximum(np.bincount(hit_track, minlength=n_tracks), 1),
        leg=commonest(track[own], leg[own], n_tracks)[0],
        first_leg_hits=np.bincount(track[own & (leg == 0)], minlength=n_tracks),
    )
