"""Clusters against the clouds that made them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline.tpc import ClusterFlag
from tests.tpc.clustering.clouds import CLOUD, clusters_of, continuous, digits_of, frame_of, joined

FRACTION = st.floats(0, 1)
WIDTH = st.floats(0.6, 1.0)


@given(FRACTION, FRACTION, WIDTH, WIDTH, st.floats(100, 2000))
async def test_a_lone_cloud_is_measured(engine, pad, time, sigma_pad, sigma_time, qtot):
    cloud = {"pad": 30 + pad, "time": 100 + time, "sigma_pad": sigma_pad, "sigma_time": sigma_time, "qtot": qtot}
    frame = digits_of(**cloud)
    found = await clusters_of(engine, frame)
    assert (found["sector"].tolist(), found["row"].tolist(), found["flags"].tolist()) == ([20], [7], [0])
    assert found["qtot"][0] == pytest.approx(qtot, rel=0.06)
    assert found["qmax"][0] == pytest.approx(frame["digits.charge"].max(), abs=0.52)
    for axis in ("pad", "time"):
        assert found[axis][0] == pytest.approx(cloud[axis], abs=0.05)
        assert found[f"sigma_{axis}"][0] == pytest.approx(np.hypot(cloud[f"sigma_{axis}"], 12**-0.5), rel=0.15)


@pytest.mark.parametrize(("axis", "flag"), [("pad", ClusterFlag.SPLIT_IN_PAD), ("time", ClusterFlag.SPLIT_IN_TIME)])
@pytest.mark.parametrize("charges", [(300, 300), (600, 200), (200, 600)])
async def test_overlapping_clouds_share_by_height(engine, axis, flag, charges):
    places = np.array([30.0, 33.1])
    found = await clusters_of(engine, digits_of(**{axis: places}, qtot=charges, sigma_pad=0.8))
    assert found["flags"].tolist() == [flag, flag]
    np.testing.assert_allclose(found[axis], places, atol=0.08)
    np.testing.assert_allclose(found["qtot"], charges, rtol=0.06)


@pytest.mark.parametrize(("charges", "count"), [([20, 19.5, 22], 1), ([20, 15, 22], 2), ([9, 9, 9], 1), ([5], 0)])
async def test_a_peak_needs_a_dip_and_enough_charge(engine, charges, count):
    steps = 40 + np.arange(len(charges))
    for pad, time in [(steps, 40), (40, steps), (steps, steps), (steps[::-1], steps)]:
        assert len((await clusters_of(engine, frame_of(pad=pad, time=time, charge=charges)))["pad"]) == count


async def test_noise_does_not_break_up_wide_clouds(engine):
    rows = np.arange(150)
    frame = digits_of({"noise": 0.8, "time_bins": 12}, row=rows, time=6.3, sigma_time=1.6, qtot=200)
    found = await clusters_of(engine, frame)
    near = (found["sector"] == 20) & (abs(found["pad"] - CLOUD["pad"]) < 3) & (found["qtot"] > 30)
    assert found["row"][near].tolist() == rows.tolist()


async def test_a_centroid_can_reach_the_end_of_a_row(engine):
    pads = np.array([-0.3, 0, 0.3, 1, 68, 68.7, 69, 69.3])
    found = await clusters_of(engine, digits_of(pad=pads, time=20 * np.arange(1, 9), sigma_pad=0.6))
    np.testing.assert_allclose(found["pad"], pads, atol=0.12)
    assert (found["flags"] == ClusterFlag.EDGE).all()


async def test_a_cluster_on_one_pad_is_flagged(engine):
    found = await clusters_of(engine, frame_of(pad=30, time=[5, 6, 7], charge=[5, 20, 5]))
    assert (found["flags"].tolist(), found["sigma_pad"].tolist()) == ([ClusterFlag.SINGLE], [0])


async def test_a_saturated_cloud_is_one_cluster(engine):
    frame = digits_of(qtot=15_000)
    assert (frame["digits.charge"] == 1023).sum() >= 4
    found = await clusters_of(engine, frame)
    assert (found["flags"].tolist(), found["qmax"].tolist()) == ([ClusterFlag.SATURATED], [1023])
    assert (found["pad"][0], found["time"][0]) == pytest.approx((CLOUD["pad"], CLOUD["time"]), abs=0.12)


async def test_gains_leave_the_centroid_alone_and_the_charge_raw(engine):
    gain = np.ones((36, 152, 138))
    gain[20, 7, 29:33] = 1.3, 1.5, 0.8, 0.7
    frame = digits_of({"gain": gain}, qtot=1000)
    found, uncalibrated = await clusters_of(engine, frame, gain), await clusters_of(engine, frame)
    assert abs(found["pad"][0] - CLOUD["pad"]) < 0.015
    assert abs(uncalibrated["pad"][0] - CLOUD["pad"]) > 0.1
    assert found["qtot"][0] == pytest.approx(1000 * (0.7 * 1.5 + 0.3 * 0.8), rel=0.01)


@pytest.mark.parametrize("pad", [29.4, 30.0, 30.3, 31.0])
@pytest.mark.parametrize("fault", ["dead", "noisy"])
async def test_a_bad_pad_is_bridged(engine, pad, fault):
    gain = np.ones((36, 152, 138))
    gain[20, 7, 30] = 0
    frame = digits_of({"gain": gain}, pad=pad, qtot=1000, sigma_pad=0.8)
    if fault == "noisy":
        noise = frame_of(pad=30, time=np.arange(550), charge=np.random.default_rng(2).uniform(3, 300, 550))
        frame, gain = joined(frame, noise), None
    found = await clusters_of(engine, frame, gain)
    assert found["flags"].tolist() == [ClusterFlag.BAD_PAD]
    assert (found["pad"][0], found["time"][0]) == pytest.approx((pad, CLOUD["time"]), abs=0.07)
    assert found["qtot"][0] == pytest.approx(1000, rel=0.1)


async def test_a_pad_is_silenced_only_while_it_is_noisy(engine):
    noise = frame_of(pad=30, time=np.arange(0, 1024, 2), charge=50)
    found = await clusters_of(engine, joined(noise, digits_of({"time_bins": 2048}, time=1500)), **continuous(2048))
    assert (found["time"].tolist(), found["flags"].tolist()) == ([1500], [0])
