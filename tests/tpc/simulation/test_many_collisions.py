"""Continuous frames, and frames of many triggered events."""

import numpy as np
import pytest

from driftline.tpc import TpcSettings
from driftline.tpc.simulation import Particles, simulate

DRIFT_BINS = 250 / 0.516


def test_a_continuous_frame_holds_the_triggered_events_each_delayed_by_its_t0():
    clean = {"merging": False, "noise_share": 0.0}
    continuous, triggered = simulate(time_bins=3000, collisions=5, **clean), simulate(events=5, **clean)
    t0 = continuous.truth["collisions.t0"]
    assert TpcSettings.model_validate(continuous.settings).readout.time_bins == 3000
    assert 0 < t0.min() < t0.max() - 500 < 2500 - DRIFT_BINS
    assert np.array_equal(continuous.truth["particles.t0"], t0[continuous.truth["particles.collision"]])
    drift = continuous.frame["clusters.time"] - continuous.truth["particles.t0"][continuous.truth["rows.particle"]]
    np.testing.assert_allclose(np.sort(drift), np.sort(triggered.frame["clusters.time"]), atol=1e-3)


def test_given_particles_have_their_own_times_and_the_frame_cuts_them_off():
    particles = Particles(phi=0.2, tgl=0.5, pt=1.0, t0=[700.0, -330.0, 100.0, 100.0], charge=[1, 1, 1, -1])
    event = simulate(particles=particles, time_bins=1000, noise_share=0.5, dead_share=0.0)
    time, owner = event.frame["clusters.time"], event.truth["rows.particle"]
    assert event.truth["collisions.t0"].tolist() == [-330, 100, 700]
    assert event.truth["particles.collision"].tolist() == [2, 0, 1, 1]
    assert (event.truth["particles.n_hits"] < 100).tolist() == [True, True, False, False]
    assert 0 <= time.min() < time.max() < 1000
    assert time[owner < 0].mean() == pytest.approx(500, abs=50)


@pytest.mark.parametrize("table", ["clusters", "points"])
def test_each_event_has_its_own_vertex_rows_and_noise(table):
    simulation = simulate(events=12, table=table)
    truth, event = simulation.truth, simulation.frame[f"{table}.event"]
    collision, primary = truth["particles.collision"], truth["particles.primary"]
    assert "readout" not in simulation.settings
    assert np.all(np.diff(event) >= 0)
    assert np.array_equal(event[truth["links.cluster"]], truth["collisions.event"][collision[truth["links.particle"]]])
    assert np.array_equal(truth["particles.vertex_z"][primary], truth["collisions.z"][collision[primary]])
    assert len(set(truth["collisions.z"])) == len(set(event[truth["rows.particle"] < 0])) == 12
