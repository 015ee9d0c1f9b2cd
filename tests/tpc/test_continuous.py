"""Frames of overlapping collisions, each with its own unknown time."""

import numpy as np
import pytest

from driftline.errors import FrameError, SettingsError
from driftline.tpc.quality import match_tracks, report, score
from driftline.tpc.settings import MAX_TIME_BINS
from driftline.tpc.simulation import Particles, simulate
from driftline.tpc.tables import TrackFlag


@pytest.fixture(scope="module")
def frame():
    return simulate("pbpb", seed=5, multiplicity=40, time_bins=1500, collisions=12)


async def test_tracks_and_their_times_are_found(checked_engine, frame):
    found = report(frame.truth, await checked_engine.run(frame.frame, frame.settings))
    assert found.overall.efficiency > 0.99
    assert found.overall.clone_rate < 0.01
    assert found.overall.fake_rate < 0.005
    assert 0.5 < found.parameters["t0"].pull.width < 1.3


async def test_late_tracks_are_as_good_as_early_ones(engine, frame):
    late = frame.frame | {"clusters.time": frame.frame["clusters.time"] + np.float32(MAX_TIME_BINS - 1500)}
    settings = frame.settings | {"readout": {"mode": "continuous", "time_bins": MAX_TIME_BINS}}
    early, late = [score(frame.truth, await engine.run(columns, settings)) for columns in (frame.frame, late)]
    assert late.efficiency == pytest.approx(early.efficiency, abs=0.002)
    assert late.pt_resolution == pytest.approx(early.pt_resolution, rel=0.03)


@pytest.mark.parametrize("tgl", [-0.8, -0.1, 0.02, 0.4])
async def test_crossing_the_electrode_fixes_t0(engine, tgl):
    shot = Particles(phi=np.linspace(0.2, 6.1, 9), tgl=tgl, pt=1.5, z=-160 * tgl, t0=333.0)
    event = simulate(particles=shot, time_bins=1000, dead_share=0, noise_share=0)
    result = await engine.run(event.frame, event.settings)
    assert len(result["tracks.t0"]) == 9
    assert (result["tracks.flags"] & TrackFlag.CROSSES_ELECTRODE).all()
    np.testing.assert_allclose(result["tracks.t0"], 333, atol=0.5)
    assert (result["tracks.t0_sigma"] < 0.2).all()


async def test_leaving_through_the_pads_fixes_t0(engine):
    shot = Particles(phi=np.radians(10 + 40 * np.arange(9)), tgl=1.4, pt=8.0, z=-9.0, t0=100.0)
    event = simulate(particles=shot, time_bins=700, dead_share=0, noise_share=0)
    result = await engine.run(event.frame, event.settings)
    assert len(result["tracks.t0"]) == 9
    assert (np.abs(result["tracks.t0"] - 100) < 2.5 * result["tracks.t0_sigma"]).all()
    assert (result["tracks.t0_sigma"] < 1.5).all()


async def test_collisions_get_their_time_and_place(checked_engine, frame):
    result = await checked_engine.run(frame.frame, frame.settings | {"outputs": ["tracks", "hits", "vertices"]})
    vertices = report(frame.truth, result).vertices
    assert vertices.efficiency > 0.9
    assert vertices.residuals["z"].width < 0.2
    assert vertices.residuals["t0"].width < 0.4


@pytest.mark.parametrize("time_bins", [None, 900])
async def test_later_legs_of_loopers_are_flagged(engine, time_bins):
    shot = Particles(phi=np.linspace(0, 6, 8), tgl=0.12, pt=0.15, z=5.0, mass=0.000511)
    event = simulate(particles=shot, time_bins=time_bins)
    result = await engine.run(event.frame, event.settings)
    leg, flagged = match_tracks(event.truth, result).leg, result["tracks.flags"] & TrackFlag.LATER_LEG != 0
    assert (leg > 0).sum() > 15
    assert flagged[leg > 0].mean() > 0.85
    assert not flagged[leg == 0].any()


async def test_times_must_fit_the_readout(engine, frame):
    with pytest.raises(FrameError, match=r"clusters\.time.*readout\.time_bins"):
        await engine.run(frame.frame, frame.settings | {"readout": {"mode": "continuous", "time_bins": 700}})
    with pytest.raises(FrameError, match=r"clusters\.time.*continuous"):
        await engine.run(frame.frame, frame.settings | {"readout": {"mode": "triggered"}})
    with pytest.raises(SettingsError, match="no time"):
        await engine.run(simulate(table="points").frame, frame.settings)
