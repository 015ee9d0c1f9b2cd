"""The arrays that a TPC calibration may hold. Each is optional, and the knots of a map are evenly spaced.

gain            [sector, row, pad]        Relative to nominal; 0 marks a dead pad. As many pads as the longest row has.
drift_per_bin   a number                  Replaces the geometry's.
time_offset     a number                  Bins that the electronics add to every time.
distortion      [sector, x, y, drift, 3]  Measured less true x, y and drift length in cm, at a true position. x runs
                                          from the first row to the last, y from one edge of the sector to the other,
                                          and drift from the pads to the central electrode.
field           [r, z, 2]                 Bz and Br as multiples of `detector.bz`, for r from 0 to the outer corner of
                                          a sector's last row, and z from one end of the TPC to the other.
"""

from driftline import Calibration
from driftline.errors import SettingsError
from driftline.tpc.settings import TpcSettings

MAX_KNOTS = 512
KNOTS = None  # an axis of any length from 2 to MAX_KNOTS
MAX_FIELD_DEVIATION = 0.3  # the fit uses the map, but finding assumes a uniform field
RANGES = {
    "gain": (0, 100),
    "drift_per_bin": (0.001, 100),
    "time_offset": (-1000, 1000),
    "distortion": (-30, 30),
    "field": (-2, 2),
}


def check_calibration(calibration: Calibration, settings: TpcSettings) -> None:
    geometry = settings.detector.geometry
    n_sectors = 2 * geometry.sectors_per_side
    shapes: dict[str, tuple[int | None, ...]] = {
        "gain": (n_sectors, len(geometry.row_x), max(geometry.n_pads or [0])),
        "distortion": (n_sectors, KNOTS, KNOTS, KNOTS, 3),
        "field": (KNOTS, KNOTS, 2),
    }
    for name, values in calibration.items():
        shape = shapes.get(name, ())
        if name not in RANGES:
            fault = f"is not known; a calibration may hold {', '.join(RANGES)}"
        elif name == "gain" and geometry.n_pads is None:
            fault = "needs a geometry with n_pads and pad_width"
        elif len(shape) != values.ndim or not all(map(_fits, values.shape, shape)):
            wanted = ", ".join(f"2 to {MAX_KNOTS}" if length is KNOTS else str(length) for length in shape)
            fault = f"has shape {values.shape}, but for this geometry must have ({wanted})"
        elif not RANGES[name][0] <= values.min() <= values.max() <= RANGES[name][1]:
            fault = "must lie in {} to {}".format(*RANGES[name])
        elif name == "field" and abs(values - (1, 0)).max() > MAX_FIELD_DEVIATION:
            fault = f"must hold Bz and Br as multiples of detector.bz, within {MAX_FIELD_DEVIATION} of 1 and 0"
        else:
            continue
        raise SettingsError(f"calibration: {name[:40]} {fault}", field="calibration")


def _fits(length: int, wanted: int | None) -> bool:
    return 2 <= length <= MAX_KNOTS if wanted is KNOTS else length == wanted
