import numpy as np
import pytest

from driftline.errors import FrameError
from driftline.tpc.geometry import Geometry, preset
from driftline.tpc.point_checks import check_points

ALICE = preset("alice-run3")
SMALL = Geometry(sectors_per_side=12, first_sector_angle=0, drift_length=170, row_x=tuple(range(40, 120)))
RADII = np.linspace(86, 245, 100)


@pytest.mark.parametrize(
    ("radii", "geometry", "cause"),
    [
        (RADII * 10, ALICE, "100 of 100 points .* --length-unit mm "),
        (RADII / 100, ALICE, "--length-unit m "),
        (np.append(RADII, [4, 7]), ALICE, "2 of 102 points .* row 100 lies at radius 4, .* --where"),
        (RADII, SMALL, "would fit alice-run. or alice-run.: check detector.geometry"),
        (RADII / 2, ALICE, "radii span 43 to 122.5: check detector.geometry"),
        (np.append(RADII, 1e300), ALICE, "1 of 101 points"),
    ],
)
def test_points_outside_are_refused_with_the_likely_cause(radii, geometry, cause):
    with pytest.raises(FrameError, match=cause):
        check_points({"x": 0.6 * radii, "y": 0.8 * radii, "z": radii / 2}, geometry)
