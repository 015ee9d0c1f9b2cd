"""The tables that pass between the simulator's stages."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from driftline.tpc.geometry import Geometry

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Columns = dict[str, NDArray[Any]]


def side_of(sector: Ints, geometry: Geometry) -> Floats:
    """The sign of z."""
    return np.where(sector < geometry.sectors_per_side, 1.0, -1.0)


@dataclass
class Records:
    """Every field is an array, and all have one length."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def take(self, rows: Ints | Mask) -> Self:
        """A copy of the chosen rows."""
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of one or more tables, in order."""
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])})


@dataclass
class Crossings(Records):
    """The true state where a particle passes a pad row's x, in that sector's frame. A particle's come in order."""

    particle: Ints
    leg: Ints
    """Goes up by one each time the particle turns round between rows."""
    sector: Ints
    row: Ints
    y: Floats
    z: Floats
    phi: Floats
    """The direction of flight from the sector's axis; its cosine is negative on the way inward."""
    tgl: Floats
    q_over_pt: Floats
    curvature: Floats
    """The change of `phi` for each cm of transverse flight."""
    ionisation: Floats
    """The mean per cm, as a multiple of a minimum-ionising particle's."""


@dataclass
class Clouds(Records):
    """Charge as it reaches the pad plane: its measured centre and its RMS size in cm, and its amount in electrons."""

    sector: Ints
    row: Ints
    y: Floats
    drift: Floats
    width_y: Floats
    width_z: Floats
    electrons: Floats
    event: Ints
