"""Whole frames of digits: any order, any length, many events, and hard or wrong ones."""

import platform
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline import LANES, Calibration, Engine
from driftline.errors import FrameError, SettingsError
from driftline.kernels.cpu_compiler import optimised_module
from driftline.kernels.cpu_machine import target_machine
from driftline.kernels.lowering import lower
from driftline.tpc import CHAIN
from driftline.tpc.clustering.hills import measure_hills
from driftline.tpc.simulation import simulate
from tests.tpc.clustering.clouds import CLUSTERS_ONLY, GEOMETRY, clusters_of, continuous, digits_of, frame_of, joined


@pytest.fixture(scope="module")
def raw():
    return simulate("pbpb", seed=5, multiplicity=100, table="digits", imperfections={"gain_spread": 0.1})


def assert_same(clusters, others):
    assert clusters.keys() == others.keys()
    for name in clusters:
        np.testing.assert_array_equal(clusters[name], others[name], name)


def random_digits(rng, count, rows, pads, times):
    charge = rng.choice([0, 1, 4, 5, 9, 30, 1023, 65_535], count)
    row, pad, time = (rng.integers(0, limit, count) for limit in (rows, pads, times))
    return frame_of(sector=row % 2 * 35, row=row, pad=pad, time=time, charge=charge)


async def test_the_clusters_give_the_same_tracks_when_fed_back(engine, raw):
    calibration = Calibration("gains", raw.calibration)
    result = await engine.run(raw.frame, raw.settings, calibration=calibration)
    clusters = {name: result[name] for name in result if name.startswith("clusters.")}
    again = await engine.run(clusters, raw.settings, calibration=calibration)
    assert len(result["tracks.pt"]) > 200
    assert_same(dict(again), {name: result[name] for name in result.keys() - clusters.keys()})


async def test_order_repeats_and_threads_do_not_matter(engine, raw):
    rng, count = np.random.default_rng(1), len(raw.frame["digits.row"])
    repeats = {name: column[::7] for name, column in raw.frame.items()}
    repeats["digits.charge"] = repeats["digits.charge"] * rng.choice([0.5, 1], len(repeats["digits.row"]))
    order = rng.permutation(count + len(repeats["digits.row"]))
    shuffled = {name: column[order] for name, column in joined(raw.frame, repeats).items()}
    async with Engine(threads=5) as other:
        assert_same(await clusters_of(other, shuffled), await clusters_of(engine, raw.frame))


@given(st.integers(0, 1000), st.sampled_from([(300, 1, 12, 40), (300, 3, 66, 5), (2000, 1, 66, 150)]))
async def test_the_peaks_are_the_local_maxima(checked_engine, seed, shape):
    rng = np.random.default_rng(seed)
    frame = random_digits(rng, *shape) | {"digits.charge": 4 + rng.permutation(shape[0]) / 2}
    cells = (frame["digits.row"], frame["digits.time"] + 1, frame["digits.pad"] + 1)
    charge = np.zeros((shape[1], shape[3] + 2, shape[2] + 2))
    np.maximum.at(charge, cells, frame["digits.charge"])
    highest = np.lib.stride_tricks.sliding_window_view(charge, (3, 3), (1, 2)).max((-2, -1))
    maxima = (highest > 0) & (highest == charge[:, 1:-1, 1:-1])
    found = await clusters_of(checked_engine, frame, clustering={"min_dip": 0, "min_dip_share": 0, "min_charge": 0})
    assert np.bincount(found["row"], minlength=shape[1]).tolist() == maxima.sum((1, 2)).tolist()


@given(
    seed=st.integers(0, 1000),
    count=st.sampled_from([0, 1, 17, 30_000]),
    rows=st.sampled_from([1, 152]),
    pads=st.sampled_from([1, 4, 66]),
    times=st.sampled_from([1, 5, 607, 1 << 18]),
    gains=st.sampled_from([None, (0, 1), (0.01, 100)]),
    threshold=st.sampled_from([0, 2, 65_535]),
)
async def test_any_digits_give_clusters_that_pass_the_checks(
    checked_engine, seed, count, rows, pads, times, gains, threshold
):
    rng = np.random.default_rng(seed)
    frame, gain = random_digits(rng, count, rows, pads, times), gains and rng.choice(gains, (36, 152, 138))
    settings = {"clustering": {"zero_suppression": threshold}} | ({} if times == 607 else continuous(times))
    found = await clusters_of(checked_engine, frame, gain, **settings)
    clusters = {f"clusters.{name}": column for name, column in found.items()}
    CHAIN.check_frame(clusters, CHAIN.parse_settings(CLUSTERS_ONLY | settings))
    assert len(found["pad"]) <= count


async def test_late_clusters_are_as_precise_as_early_ones(engine):
    early, shift = digits_of(pad=[30.3, 33.2]), (1 << 18) - 105
    late = early | {"digits.time": early["digits.time"] + shift}
    found = await clusters_of(engine, late, **continuous(1 << 18))
    assert_same(found | {"time": found["time"] - shift}, await clusters_of(engine, early))


async def test_events_do_not_touch_each_other(checked_engine):
    event = random_digits(np.random.default_rng(3), 30, 1, 6, 8)
    event["digits.time"] = (event["digits.time"] - 4) % 607
    numbers, alone = 10**12 - 7 * np.arange(10_000), await clusters_of(checked_engine, event)
    frame = {name: np.repeat(column, len(numbers)) for name, column in event.items()}
    found = await clusters_of(checked_engine, frame | {"digits.event": np.tile(numbers, 30)})
    expected = {name: np.tile(column, len(numbers)) for name, column in alone.items()}
    assert_same(found, expected | {"event": np.repeat(numbers[::-1], len(alone["pad"]))})


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("pad", 70, "beyond the last pad of its pad row"),
        ("pad", -1, "must lie in 0 to 137"),
        ("pad", 1.5, "whole number"),
        ("time", 607, "meant to be continuous"),
        ("charge", np.nan, "finite"),
        ("charge", -1, "must lie in 0 to 65535"),
        ("row", 152, "must lie in 0 to 151"),
    ],
)
async def test_a_wrong_digit_is_named(engine, column, value, words):
    frame = {name: column.astype(float) for name, column in digits_of().items()}
    frame[f"digits.{column}"][[3, 5]] = value
    with pytest.raises(FrameError, match=rf"digits\.{column} .* in row 3, but .*{words}"):
        await clusters_of(engine, frame)


async def test_digits_need_settings_that_suit_them(engine):
    with pytest.raises(FrameError, match=r"for readout\.time_bins"):
        await clusters_of(engine, digits_of(), **continuous(100))
    with pytest.raises(FrameError, match="no meaning with continuous"):
        await clusters_of(engine, frame_of(pad=[1], time=1, charge=1, event=1), **continuous(100))
    for change, cause in (
        ({"n_pads": None, "pad_width": None}, "digits needs n_pads, pad_width and drift_per_bin"),
        ({"n_pads": [1001] * 152}, "n_pads of at most 1000"),
    ):
        with pytest.raises(SettingsError, match=cause):
            await clusters_of(engine, digits_of(), detector={"geometry": GEOMETRY.model_dump() | change, "bz": 0})


def test_windows_are_measured_in_vectors():
    """Nothing else would show that they had stopped."""
    assembly = target_machine().emit_assembly(optimised_module(lower(measure_hills, int(LANES))))
    packed = {"x86_64": r"\bv?maxps\b", "aarch64": r"\bfcmgt\s+[vp]\d+\.4?s"}[platform.machine()]
    assert len(re.findall(packed, assembly)) > 30
