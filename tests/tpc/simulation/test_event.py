"""Whole events: their truth, their repeatability, and the arguments that are refused."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.errors import SettingsError
from driftline.tpc.geometry import preset
from driftline.tpc.simulation import Particles, simulate
from driftline.tpc.simulation.collisions import MAX_ETA, SYSTEMS, collide

PADLESS = {"sectors_per_side": 12, "first_sector_angle": 0.0, "drift_length": 170.0, "row_x": [*range(40, 120, 2)]}


def test_the_seed_alone_decides_the_event():
    first, again, other = (simulate(seed=seed) for seed in (7, 7, 8))
    np.testing.assert_equal(first.frame | first.truth, again.frame | again.truth)
    assert not np.array_equal(first.frame["clusters.pad"], other.frame["clusters.pad"])


@settings(max_examples=15)
@given(
    seed=st.integers(0, 2**32),
    bz=st.sampled_from([-0.5, 0.0, 0.2, 2.0]),
    geometry=st.sampled_from(["alice-run1", "alice-run3"]),
    multiplicity=st.sampled_from([0.5, 20]),
)
def test_frames_fit_the_detector_and_agree_with_their_truth(seed, bz, geometry, multiplicity):
    event = simulate(seed=seed, bz=bz, geometry=geometry, multiplicity=multiplicity)
    frame, truth, detector = event.frame, event.truth, preset(geometry)
    assert {len(column) for column in frame.values()} == {len(truth["rows.particle"])}
    assert all(np.all(np.isfinite(column) & (column >= 0)) for column in frame.values())
    assert np.all(frame["clusters.sector"] < 36)
    assert np.all(frame["clusters.pad"] <= np.array(detector.n_pads)[frame["clusters.row"]] - 1)
    assert np.all(frame["clusters.time"] * detector.drift_per_bin < 250.001)

    links = set(zip(truth["links.cluster"].tolist(), truth["links.particle"].tolist(), strict=True))
    owned = np.flatnonzero(truth["rows.particle"] >= 0)
    seen = np.flatnonzero(truth["particles.n_hits"])
    assert np.all(np.diff(truth["links.cluster"]) >= 0)
    assert np.array_equal(owned, np.unique(truth["links.cluster"]))
    assert {(row, truth["rows.particle"][row]) for row in owned} <= links
    assert {(truth["particles.first_cluster"][particle], particle) for particle in seen} <= links
    assert truth["particles.n_hits"].sum() == np.sum(truth["links.leg"] == 0)


def test_the_true_state_is_the_one_at_the_first_cluster():
    event = simulate(multiplicity=20, table="points", smearing=False, merging=False)
    seen = event.truth["particles.n_hits"] > 0
    alpha, x, y, z, first = (event.truth[f"particles.{c}"][seen] for c in ("alpha", "x", "y", "z", "first_cluster"))
    points = {name: event.frame[f"points.{name}"][first] for name in "xyz"}
    assert seen.sum() > 30
    np.testing.assert_allclose(points["x"] + 1j * points["y"], (x + 1j * y) * np.exp(1j * alpha), atol=1e-3)
    np.testing.assert_allclose(points["z"], z, atol=1e-3)


def test_an_inward_particle_is_described_as_its_outward_opposite():
    inward = Particles(x=200.0, y=35.0, phi=np.radians(195), tgl=0.3, pt=2.0, charge=1)
    truth = simulate(particles=inward, material=False).truth
    assert truth["particles.outward"].tolist() == [False]
    assert truth["particles.charge"].tolist() == [1]
    assert truth["particles.q_over_pt"] == pytest.approx([-0.5])
    assert truth["particles.tgl"] == pytest.approx([-0.3])
    assert truth["particles.sin_phi"] == pytest.approx([np.sin(np.radians(5))], abs=0.005)


def test_a_particle_that_is_never_seen_has_no_state():
    truth = simulate(particles=Particles(phi=0.2, tgl=[0.1, 50.0], pt=1.0)).truth
    assert truth["particles.n_hits"][1] == 0
    assert truth["particles.first_cluster"][1] == -1
    assert np.isnan(truth["particles.q_over_pt"]).tolist() == [False, True]


@pytest.mark.parametrize("table", ["clusters", "points"])
def test_no_particles_give_empty_columns_of_the_usual_types(table):
    empty, usual = simulate(multiplicity=0, table=table), simulate(table=table)
    assert {name: (len(column), column.dtype) for name, column in (empty.frame | empty.truth).items()} == {
        name: (int(name.startswith(("collisions", "meta"))), column.dtype)
        for name, column in (usual.frame | usual.truth).items()
    }


def test_any_geometry_gives_points_and_settings_that_describe_it():
    event = simulate(geometry=PADLESS, table="points", bz=-0.5)
    assert json.loads(json.dumps(event.settings)) == {"detector": {"geometry": PADLESS, "bz": -0.5}}
    radius = np.hypot(event.frame["points.x"], event.frame["points.y"])
    assert 39.99 < radius.min() < radius.max() < 118 / np.cos(np.radians(15))
    assert np.abs(event.frame["points.z"]).max() <= 170


def test_a_central_collision_has_the_stated_multiplicity_and_spectrum():
    particles, _ = collide(SYSTEMS["pbpb"], None, np.random.default_rng(1))
    primary = particles.primary
    assert primary.sum() / (2 * MAX_ETA) == pytest.approx(1900, rel=0.05)
    assert (~primary).sum() / primary.sum() == pytest.approx(0.1, abs=0.02)
    assert particles.pt[primary & (np.abs(particles.mass - 0.14) < 0.01)].mean() == pytest.approx(0.55, rel=0.05)
    assert abs(particles.charge.mean()) < 0.05


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"collision": "ee"}, "collision: "),
        ({"seed": -1}, "seed: "),
        ({"bz": float("nan")}, "bz: "),
        ({"geometry": "star"}, "geometry: 'star' is no preset"),
        ({"geometry": PADLESS}, "use the table 'points'"),
        ({"multiplicity": 1e9}, "multiplicity: "),
        ({"noise_share": 1.0}, "noise_share: "),
        ({"particles": [1.0]}, "particles: must be a Particles"),
        ({"particles": Particles(phi=0, tgl=0, pt=1), "multiplicity": 5}, "give one of the two"),
        ({"particles": Particles(phi=0, tgl=0, pt=1), "events": 5}, "events: has no meaning with particles"),
        ({"particles": Particles(phi=0, tgl=0, pt=1, t0=5)}, r"particles\.t0: needs time_bins"),
        ({"collisions": 2}, "collisions: needs time_bins"),
        ({"events": 2, "time_bins": 900}, "events: are triggered"),
        ({"time_bins": 400}, r"time_bins: must be above the 484\.5 bins"),
        ({"time_bins": 900, "table": "points"}, "time_bins: points have no time"),
        ({"collision": "pbpb", "events": 1000}, "events: would make about 4,560,000 primaries"),
        ({"imperfections": {"distortion": 1}, "table": "points"}, r"imperfections\.distortion: points count as"),
        ({"imperfections": {"gain_spread": -1}}, r"imperfections\.gain_spread: "),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(SettingsError, match=message):
        simulate(**arguments)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"pt": [1.0, -1.0]}, r"particles\.pt: entry 1 is -1"),
        ({"phi": np.nan}, r"particles\.phi: entry 0 is nan"),
        ({"charge": 0}, "whole number other than 0"),
        ({"charge": 0.5}, "whole number other than 0"),
        ({"x": "far"}, "must be a number"),
        ({"x": [[1.0]]}, "one dimension"),
        ({"x": [1, 2], "y": [1, 2, 3]}, "one length"),
    ],
)
def test_bad_particles_are_refused(columns, message):
    with pytest.raises(SettingsError, match=message):
        Particles(**{"phi": 0.0, "tgl": 0.0, "pt": 1.0} | columns)
