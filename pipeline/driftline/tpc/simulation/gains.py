"""The amplification of each pad, relative to the nominal."""

import numpy as np

from driftline.tpc.geometry import Geometry
from driftline.tpc.simulation.records import Floats, Ints

_STACKS = 4
_REACH_IN_WIDTHS = 3


def draw_gains(geometry: Geometry, spread: float, dead_share: float, rng: np.random.Generator) -> Floats:
    """By sector, row and pad: log-normal with a mean of 1, and 0 for a dead pad.

    Half the variance is common to a stack of rows, as they share foils and voltages, so it does not average out
    along a track.
    """
    n_sectors, n_rows = 2 * geometry.sectors_per_side, len(geometry.row_x)
    shape = (n_sectors, n_rows, np.max(np.array(geometry.n_pads)))
    of_stack = rng.standard_normal((n_sectors, _STACKS, 1))[:, np.arange(n_rows) * _STACKS // n_rows]
    variance = np.log1p(spread**2)
    gains = np.exp(np.sqrt(variance / 2) * (of_stack + rng.standard_normal(shape)) - variance / 2)
    return np.where(rng.random(shape) < dead_share, 0.0, gains)


def mean_gain(gains: Floats, sector: Ints, row: Ints, pad: Floats, width: Floats, last_pad: Ints) -> Floats:
    """The gain of the pads under each cloud, weighted by their charge. `pad` and `width` are in pads."""
    nearest = np.rint(pad).astype(np.int64)
    # The floor keeps a cloud that is far narrower than a pad from having no weight on any.
    variance = np.maximum(width**2, 0.01)
    reach = int(np.ceil(_REACH_IN_WIDTHS * width.max(initial=0)))
    weighted, total = np.zeros((2, len(pad)))
    for offset in range(-reach, reach + 1):
        under = np.flatnonzero(abs(offset) <= _REACH_IN_WIDTHS * width + 1)
        place = nearest[under] + offset
        weight = (
            np.exp(-((place - pad[under]) ** 2) / (2 * variance[under])) * (place >= 0) * (place <= last_pad[under])
        )
        weighted[under] += weight * gains[sector[under], row[under], np.clip(place, 0, last_pad[under])]
        total[under] += weight
    mean: Floats = weighted / total
    return mean
