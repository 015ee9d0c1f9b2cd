"""A TPC as data: two drift volumes, each read out by a ring of equal sectors with straight pad rows."""

import math
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from driftline import Settings

MAX_ROWS = 256
PRESETS = ("alice-run1", "alice-run3")

Length = Annotated[float, Field(ge=0.01, le=2000)]


class Geometry(Settings):
    """Lengths are in cm. Pads and `drift_per_bin` are needed only for frames of clusters."""

    sectors_per_side: int = Field(ge=6, le=120)
    """Sectors 0 to n-1 read out z > 0, and sectors n to 2n-1 read out z < 0."""
    first_sector_angle: float = Field(ge=-360, le=360)
    """Azimuth of sector 0's axis, in degrees."""
    drift_length: Length
    """From the central electrode to the pad plane."""
    row_x: tuple[Length, ...] = Field(min_length=10, max_length=MAX_ROWS)
    """Each pad row's distance from the beam line along the sector's axis, rising."""
    row_height: tuple[Length, ...] | None = None
    """Each row's radial size. By default, the distance to the nearest row."""
    n_pads: tuple[Annotated[int, Field(ge=1, le=10_000)], ...] | None = None
    """Pads in each row."""
    pad_width: tuple[Length, ...] | None = None
    """Pad pitch in each row."""
    drift_per_bin: float | None = Field(None, ge=0.001, le=100)
    """Drift velocity, in cm per time bin."""

    @model_validator(mode="after")
    def _rows_agree(self) -> Self:
        if any(outer - inner < 0.01 for inner, outer in pairwise(self.row_x)):
            raise ValueError("row_x must rise by at least 0.01 cm from each row to the next")
        for name in ("row_height", "n_pads", "pad_width"):
            column = getattr(self, name)
            if column is not None and len(column) != len(self.row_x):
                raise ValueError(f"{name} has {len(column)} entries, but row_x has {len(self.row_x)}")
        if (self.n_pads is None) != (self.pad_width is None):
            raise ValueError("n_pads and pad_width go together: give both or neither")
        return self

    @property
    def sector_angle(self) -> float:
        """The opening angle of a sector, in radians."""
        return 2 * math.pi / self.sectors_per_side

    @property
    def outer_radius(self) -> float:
        """That of the corner of a sector's last row."""
        return self.row_x[-1] / math.cos(self.sector_angle / 2)

    def alphas(self) -> NDArray[np.float64]:
        """The azimuth of each sector's axis on one side, in radians."""
        return math.radians(self.first_sector_angle) + self.sector_angle * np.arange(self.sectors_per_side, dtype=float)

    def heights(self) -> NDArray[np.float64]:
        """`row_height`, or its default."""
        if self.row_height is not None:
            return np.array(self.row_height)
        gaps = np.diff(self.row_x, prepend=-np.inf, append=np.inf)
        return np.asarray(np.minimum(gaps[:-1], gaps[1:]))


@cache
def preset(name: str) -> Geometry:
    """The built-in geometry of that name."""
    if name not in PRESETS:
        raise ValueError(f"{name!r} is no preset; use {' or '.join(PRESETS)}, or give a geometry object")
    return Geometry.model_validate_json(files("driftline.tpc").joinpath("presets", f"{name}.json").read_bytes())
