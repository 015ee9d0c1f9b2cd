"""Space charge: slow ions in the gas, which push the drifting electrons aside. Lengths are in cm."""

from dataclasses import dataclass, replace

import numpy as np

from driftline.tpc.geometry import Geometry
from driftline.tpc.simulation.drift import MAX_SIN_PHI
from driftline.tpc.simulation.records import Clouds, Crossings, Floats, Ints, Mask, side_of

_KNOTS = (33, 7, 13)
# Each round shrinks the error by the shift's gradient along the track, which is about 0.02 for each cm of `size`.
_ROUNDS = 4
# The magnetic field turns part of a radial push sideways.
_TWIST_PER_TESLA = 0.7


@dataclass(frozen=True)
class SpaceCharge:
    geometry: Geometry
    bz: float
    size: float
    """The radial shift at the first row after a full drift, averaged over azimuth."""

    def shift(self, sector: Ints, x: Floats, y: Floats, drift: Floats) -> Floats:
        """Measured less true x, y and drift length, at a true position in the sector's frame."""
        geometry = self.geometry
        side, angle = side_of(sector, geometry), np.arctan2(y, x)
        azimuth = geometry.alphas()[sector % geometry.sectors_per_side] + angle
        depth = (np.hypot(x, y) - geometry.row_x[0]) / (geometry.row_x[-1] - geometry.row_x[0])
        travelled = drift / geometry.drift_length

        # The ions are densest at small radii, and draw electrons away from both field cages.
        near_cage = np.exp(-3 * depth)
        lumps = 1 + 0.15 * np.cos(azimuth - side) + 0.1 * np.sin(3 * azimuth)
        strength = self.size * travelled * (1.5 - 0.5 * travelled)
        radial = strength * lumps * (near_cage - 0.4 * depth)
        twist = -np.tanh(_TWIST_PER_TESLA * self.bz) * side
        sideways = twist * radial + 0.1 * strength * near_cage * np.cos(2 * azimuth)
        along = 0.3 * strength * lumps * (0.3 + 0.7 * near_cage)
        across = (radial + 1j * sideways) * np.exp(1j * angle)
        return np.array([across.real, across.imag, along])

    def displace(self, crossings: Crossings, clouds: Clouds) -> tuple[Clouds, Mask]:
        """Move each cloud to where the displaced track crosses its row, and say for which it does.

        The charge that lands on a row left the track at another x, so an inclined track moves along the row too.
        """
        geometry = self.geometry
        row_x, side = np.array(geometry.row_x)[crossings.row], side_of(crossings.sector, geometry)
        true_drift = geometry.drift_length - np.abs(crossings.z)
        sine, cosine = np.sin(crossings.phi), np.cos(crossings.phi)
        step = np.zeros(len(crossings))
        for _ in range(_ROUNDS):
            new_sine = np.clip(sine + crossings.curvature * step, -MAX_SIN_PHI, MAX_SIN_PHI)
            slope = (sine + new_sine) / (cosine + np.copysign(np.sqrt(1 - new_sine**2), cosine))
            y = crossings.y + step * slope
            drift = true_drift - side * crossings.tgl * step * np.copysign(np.hypot(1, slope), cosine)
            shift_x, shift_y, shift_drift = self.shift(
                crossings.sector, row_x + step, y, np.clip(drift, 0, geometry.drift_length)
            )
            step = -shift_x
        moved = replace(
            clouds, y=clouds.y + y + shift_y - crossings.y, drift=clouds.drift + drift + shift_drift - true_drift
        )
        return moved, (np.abs(new_sine) < MAX_SIN_PHI) & (drift >= 0) & (drift <= geometry.drift_length)

    def map(self) -> Floats:
        """A calibration's `distortion`."""
        geometry = self.geometry
        sector, x, slope, drift = np.meshgrid(
            np.arange(2 * geometry.sectors_per_side),
            np.linspace(geometry.row_x[0], geometry.row_x[-1], _KNOTS[0]),
            np.linspace(-1, 1, _KNOTS[1]) * np.tan(geometry.sector_angle / 2),
            np.linspace(0, geometry.drift_length, _KNOTS[2]),
            indexing="ij",
        )
        return np.moveaxis(self.shift(sector, x, x * slope, drift), 0, -1)
