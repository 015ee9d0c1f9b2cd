"""A calibration undoes what an imperfect detector does."""

import numpy as np
import pytest

from driftline import Calibration
from driftline.errors import SettingsError
from driftline.tpc.quality import report
from driftline.tpc.simulation import simulate

CONTINUOUS = {"time_bins": 900, "collisions": 4, "multiplicity": 50}
TRIGGERED = {"multiplicity": 200}
FLAWS = {
    "gain_spread": (0.25, lambda found: found.overall.dedx_resolution),
    "distortion": (1.5, lambda found: found.overall.pt_resolution),
    "field_variation": (0.15, lambda found: found.overall.pt_resolution),
    "drift_velocity_error": (0.02, lambda found: found.parameters["tgl"].residual.width),
    "time_offset": (3.0, lambda found: found.parameters["z"].residual.width),
}


@pytest.mark.parametrize(("flaw", "readout"), [*((flaw, TRIGGERED) for flaw in FLAWS), ("distortion", CONTINUOUS)])
async def test_each_flaw_is_undone(checked_engine, flaw, readout):
    size, resolution = FLAWS[flaw]
    ideal, real = (simulate("pbpb", seed=8, imperfections=flaws, **readout) for flaws in ({}, {flaw: size}))
    best = report(ideal.truth, await checked_engine.run(ideal.frame, ideal.settings))
    raw, mended = [
        report(real.truth, await checked_engine.run(real.frame, real.settings, calibration=calibration))
        for calibration in (Calibration("none", {}), Calibration("true", real.calibration))
    ]
    assert resolution(mended) < 1.15 * resolution(best)
    assert resolution(raw) > 1.3 * resolution(best)
    assert mended.overall.efficiency > best.overall.efficiency - 0.01


async def test_dead_rows_cost_the_follower_nothing(engine):
    event = simulate("pbpb", seed=9, multiplicity=60, dead_share=0)
    alive = (event.frame["clusters.row"] < 30) | (event.frame["clusters.row"] > 50)
    frame, gain = {name: column[alive] for name, column in event.frame.items()}, np.ones((36, 152, 138))
    gain[:, 30:51] = 0
    unmerged = event.settings | {"merging": {"max_gap": 0}}
    blind, told = [
        await engine.run(frame, unmerged, calibration=each)
        for each in (Calibration("none", {}), Calibration("", {"gain": gain}))
    ]
    assert np.mean(told["tracks.n_hits"] > 110) > 0.4
    assert np.mean(blind["tracks.n_hits"] > 110) < 0.05


@pytest.mark.parametrize(
    ("arrays", "fault"),
    [
        ({"gains": np.ones(3)}, "gains is not known"),
        ({"gain": np.ones((36, 152, 10))}, r"must have \(36, 152, 138\)"),
        ({"distortion": np.full((36, 2, 2, 2, 3), 99)}, "must lie in"),
        ({"field": np.tile([5.0, 0.0], (2, 2, 1))}, "must lie in"),
        ({"field": np.tile([0.5, 0.0], (2, 2, 1))}, "multiples of detector.bz"),
    ],
)
async def test_a_calibration_that_does_not_fit_is_refused(engine, collision, arrays, fault):
    with pytest.raises(SettingsError, match=fault):
        await engine.run(collision.frame, collision.settings, calibration=Calibration("bad", arrays))
