"""Charged particles at the places where they are born."""

import numpy as np
from numpy.typing import ArrayLike

from driftline.errors import SettingsError
from driftline.tpc.simulation.records import Floats, Mask

ELECTRON_MASS = 0.000510999
PION_MASS = 0.139570
KAON_MASS = 0.493677
PROTON_MASS = 0.938272

MAX_PARTICLES = 500_000
_PRIMARY_RADIUS = 0.1


class Particles:
    """Each argument is one number for all particles, or an array with an entry for each.

    `x`, `y` and `z` are global, in cm; `phi` is the azimuth of the momentum, in radians; `tgl` is pz / pt;
    `pt` and `mass` are in GeV; `charge` is a whole number of elementary charges; `t0` is the time of birth
    in a continuous frame, in bins.
    """

    def __init__(
        self,
        *,
        phi: ArrayLike,
        tgl: ArrayLike,
        pt: ArrayLike,
        x: ArrayLike = 0.0,
        y: ArrayLike = 0.0,
        z: ArrayLike = 0.0,
        charge: ArrayLike = 1,
        mass: ArrayLike = PION_MASS,
        t0: ArrayLike = 0.0,
    ) -> None:
        columns = {
            "x": _column("x", x, -1e4, 1e4),
            "y": _column("y", y, -1e4, 1e4),
            "z": _column("z", z, -1e4, 1e4),
            "phi": _column("phi", phi, -1e3, 1e3),
            "tgl": _column("tgl", tgl, -1e3, 1e3),
            "pt": _column("pt", pt, 1e-3, 1e5),
            "charge": _column("charge", charge, -10, 10),
            "mass": _column("mass", mass, 1e-4, 1e3),
            "t0": _column("t0", t0, -1e6, 1e6),
        }
        lengths = {name: len(column) for name, column in columns.items() if len(column) != 1}
        if len(set(lengths.values())) > 1:
            raise SettingsError(f"particles: the arrays must have one length, not {lengths}", field="particles")
        self.x, self.y, self.z, self.phi, self.tgl, self.pt, self.charge, self.mass, self.t0 = (
            np.array(column, dtype=np.float64) for column in np.broadcast_arrays(*columns.values())
        )
        if np.any((self.charge == 0) | (self.charge % 1 != 0)):
            raise SettingsError("particles.charge: must be a whole number other than 0", field="particles.charge")

    def __len__(self) -> int:
        return len(self.pt)

    @property
    def momentum(self) -> Floats:
        return self.pt * np.hypot(1, self.tgl)

    @property
    def primary(self) -> Mask:
        """Born within a millimetre of the beam line."""
        return np.hypot(self.x, self.y) < _PRIMARY_RADIUS


def _column(name: str, values: ArrayLike, low: float, high: float) -> Floats:
    field = f"particles.{name}"
    try:
        column = np.atleast_1d(np.asarray(values, dtype=np.float64))
    except (TypeError, ValueError) as error:
        raise SettingsError(f"{field}: must be a number or an array of numbers", field=field) from error
    if column.ndim != 1 or len(column) > MAX_PARTICLES:
        raise SettingsError(f"{field}: must have one dimension and at most {MAX_PARTICLES} entries", field=field)
    bad = np.flatnonzero(~((column >= low) & (column <= high)))
    if len(bad):
        message = f"{field}: entry {bad[0]} is {column[bad[0]]:g}, but must lie from {low:g} to {high:g}"
        raise SettingsError(message, field=field)
    return column
