"""Efficiency, fakes, clones and resolutions, of a whole result or a part of it."""

import math
from dataclasses import dataclass

import numpy as np

from driftline.errors import SettingsError
from driftline.tpc.quality.columns import Mask, Tables, column, lowest_of_each, numbers
from driftline.tpc.quality.matching import match_tracks
from driftline.tpc.quality.statistics import ratio, spread

MIN_PT, MIN_HITS, MIN_PURITY = 0.15, 30, 0.8
MIN_MATCHED_HITS = 10
"""A particle is found only by a track that holds this many hits of its first leg."""


@dataclass(frozen=True)
class Quality:
    """A ratio with nothing to divide by is NaN."""

    n_tracks: int
    n_findable: int
    efficiency: float
    """The share of findable particles that have a pure track on their first leg."""
    fake_rate: float
    """The share of tracks that are not pure."""
    clone_rate: float
    """The share of tracks that repeat another pure track of the same particle and leg."""
    hit_completeness: float
    """The mean share of a found particle's first-leg hits that its best track holds."""
    pt_resolution: float
    """Half the central 68 % interval of the best tracks' relative error in q/pt. NaN with no field."""
    dedx_resolution: float
    """The same interval of their dE/dx over the true ionisation, as a share of its median. NaN with no charges."""


def findable(truth: Tables, *, min_pt: float = MIN_PT, min_hits: int = MIN_HITS) -> Mask:
    """Which particles, primary or not, have enough pt at birth and enough hits on their first leg."""
    return (column(truth, "particles.pt") >= min_pt) & (column(truth, "particles.n_hits") >= max(min_hits, 1))


class Verdict:
    """What each track is, and which track is the best of each findable particle."""

    def __init__(self, truth: Tables, result: Tables, min_pt: float, min_hits: int, min_purity: float) -> None:
        for name, value, most in (
            ("min_pt", min_pt, math.inf),
            ("min_hits", min_hits, math.inf),
            ("min_purity", min_purity, 1),
        ):
            if not 0 <= value <= most:
                raise SettingsError(f"{name}: is {value}, but must lie from 0 to {most}", field=name)
        self.matches = matches = match_tracks(truth, result)
        self.findable = findable(truth, min_pt=min_pt, min_hits=min_hits)
        self.is_pure = (matches.particle >= 0) & (matches.purity >= min_purity)
        pure = np.flatnonzero(self.is_pure)
        particle, hits = matches.particle[pure], matches.first_leg_hits[pure]
        self.is_clone = self.is_pure.copy()
        self.is_clone[pure[lowest_of_each(matches.leg[pure] * len(self.findable) + particle, -hits)]] = False

        finds = self.findable[particle] & (hits >= min(MIN_MATCHED_HITS, min_hits))
        self.best = best = pure[finds][lowest_of_each(particle[finds], -hits[finds])]
        self.found = found = matches.particle[best]
        # A cluster finder may split a true cluster, so that a track has more hits than its particle.
        self._completeness = np.minimum(matches.first_leg_hits[best] / column(truth, "particles.n_hits")[found], 1)
        self._pt_error = numbers(result, "tracks.q_over_pt")[best] / column(truth, "particles.q_over_pt")[found] - 1
        self.dedx_ratio = np.full(len(best), np.nan)
        if "tracks.dedx" in result:
            self.dedx_ratio = numbers(result, "tracks.dedx")[best] / column(truth, "particles.ionisation")[found]

    def quality(self, particles: Mask | bool = True, tracks: Mask | bool = True) -> Quality:
        """Fakes and clones among the chosen tracks, and the rest among the chosen particles."""
        wanted, tracks = self.findable & particles, np.broadcast_to(tracks, self.is_pure.shape)
        found, n_tracks, n_findable = wanted[self.found], int(tracks.sum()), int(wanted.sum())
        dedx = spread(self.dedx_ratio[found])
        return Quality(
            n_tracks=n_tracks,
            n_findable=n_findable,
            efficiency=ratio(found.sum(), n_findable),
            fake_rate=ratio(n_tracks - self.is_pure[tracks].sum(), n_tracks),
            clone_rate=ratio(self.is_clone[tracks].sum(), n_tracks),
            hit_completeness=ratio(self._completeness[found].sum(), found.sum()),
            pt_resolution=spread(self._pt_error[found]).width,
            dedx_resolution=ratio(dedx.width, dedx.median),
        )


def score(
    truth: Tables, result: Tables, *, min_pt: float = MIN_PT, min_hits: int = MIN_HITS, min_purity: float = MIN_PURITY
) -> Quality:
    """Sum up a result. A track is pure if one particle made at least `min_purity` of its hits."""
    return Verdict(truth, result, min_pt, min_hits, min_purity).quality()
