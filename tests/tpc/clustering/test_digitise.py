"""The simulated electronics, on which the cluster finder's tests rest."""

import numpy as np
import pytest

from driftline.tpc.geometry import preset
from driftline.tpc.simulation.digits import digitise

GEOMETRY = preset("alice-run3")
CLOUD = {"sector": 20, "row": 7, "pad": 30.3, "time": 100.8, "qtot": 500.0, "sigma_pad": 0.9, "sigma_time": 0.6}


def digits_of(count=1, changes=None, **options):
    frame = {f"clusters.{name}": np.resize(value, count) for name, value in (CLOUD | (changes or {})).items()}
    digits = digitise(frame, GEOMETRY, np.random.default_rng(1), **({"noise": 0, "threshold": 1e-6} | options))
    return {name.removeprefix("digits."): column for name, column in digits.items()}


def test_a_cloud_keeps_its_moments():
    digits = digits_of()
    assert set(zip(digits["sector"], digits["row"], strict=True)) == {(20, 7)}
    assert digits["charge"].sum() == pytest.approx(500, rel=1e-3)
    for axis in ("pad", "time"):
        assert np.average(digits[axis], weights=digits["charge"]) == pytest.approx(CLOUD[axis], abs=0.005)
        variance = np.cov(digits[axis], aweights=digits["charge"], ddof=0)
        assert variance == pytest.approx(CLOUD[f"sigma_{axis}"] ** 2 + 1 / 12, rel=0.01)


def test_overlaps_add_up_within_an_event_and_saturate():
    one, three = digits_of(), digits_of(3, {"event": [9, 4, 9]}, saturation=200)
    np.testing.assert_array_equal(three["charge"][three["event"] == 4], one["charge"])
    np.testing.assert_allclose(three["charge"][three["event"] == 9], np.minimum(2 * one["charge"], 200))
    assert three["charge"].max() == 200


def test_gains_scale_the_charge_and_a_dead_pad_is_silent():
    gain = np.full((36, 152, 138), 2.0)
    gain[20, 7, 30] = 0
    plain, scaled = digits_of(), digits_of(gain=gain)
    np.testing.assert_allclose(scaled["charge"], 2 * plain["charge"][plain["pad"] != 30])


def test_noise_fills_the_pads_that_exist_at_its_rate():
    digits = digits_of(0, noise=1, threshold=3, time_bins=20)
    assert len(digits["pad"]) == pytest.approx(0.00135 * 36 * sum(GEOMETRY.n_pads) * 20, rel=0.05)
    assert (digits["pad"] < np.take(GEOMETRY.n_pads, digits["row"])).all()
    assert digits["time"].max() == 19
    assert digits["charge"].mean() == pytest.approx(3.283, abs=0.02)
