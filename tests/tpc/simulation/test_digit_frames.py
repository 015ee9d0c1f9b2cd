"""Frames of digits hold the charge of the clusters that the truth lists."""

import numpy as np
import pytest

from driftline.tpc.simulation import simulate


@pytest.mark.parametrize("readout", [{"events": 3}, {"time_bins": 900, "collisions": 2}], ids=["events", "continuous"])
def test_digits_lie_under_the_true_clusters_with_each_gain_applied_once(readout):
    flaws = {"gain_spread": 0.4, "dead_pads": 0.05}
    digits = simulate(table="digits", imperfections=flaws, **readout)
    ideal = simulate(merging=False, **readout)
    assert digits.truth.keys() == ideal.truth.keys()
    for name in ideal.truth.keys() - {"meta.digits"}:
        np.testing.assert_array_equal(digits.truth[name], ideal.truth[name])

    gain = digits.calibration["gain"][tuple(digits.frame[f"digits.{name}"] for name in ("sector", "row", "pad"))]
    charge, qtot = digits.frame["digits.charge"] / gain, ideal.frame["clusters.qtot"]
    assert 0.75 < charge.sum() / qtot.sum() < 1  # Dead pads and the threshold take the rest.
    for name in {"row", "pad", "time"} | ({"event"} if "events" in readout else set()):
        mean = np.average(digits.frame[f"digits.{name}"], weights=charge)
        assert mean == pytest.approx(np.average(digits.truth[f"rows.{name}"], weights=qtot), rel=0.05)
