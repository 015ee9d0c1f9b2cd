"""The magnet. Lengths are in cm, and fields in tesla."""

import numpy as np

from driftline.tpc.geometry import Geometry
from driftline.tpc.simulation.records import Floats

_KNOTS = (33, 65)


class Solenoid:
    """The first two terms of a finite solenoid's field, which has neither divergence nor curl.

    Bz is `bz` at the centre. It rises towards the coil and falls towards the ends, by `variation` of itself in all.
    """

    def __init__(self, geometry: Geometry, bz: float, variation: float = 0.0) -> None:
        self._bz = bz
        self._radius = geometry.row_x[-1] / np.cos(geometry.sector_angle / 2)
        self._half_length = geometry.drift_length
        self._fall = variation / (self._half_length**2 + self._radius**2 / 2)

    @property
    def uniform(self) -> bool:
        return bool(self._fall == 0)

    def at(self, r: Floats, z: Floats) -> Floats:
        """Bz and Br."""
        return self._bz * self._shape(r, z)

    def map(self) -> Floats:
        """A calibration's `field`."""
        r, z = np.linspace(0, self._radius, _KNOTS[0]), np.linspace(-1, 1, _KNOTS[1]) * self._half_length
        return np.moveaxis(self._shape(r[:, None], z), 0, -1)

    def _shape(self, r: Floats, z: Floats) -> Floats:
        return np.array([1 - self._fall * (z**2 - r**2 / 2), self._fall * r * z])
