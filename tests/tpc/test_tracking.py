"""The chain against simulated truth."""

import numpy as np
import pytest

from driftline.tpc import TrackFlag
from driftline.tpc.quality import findable, match_tracks, score
from driftline.tpc.simulation import PROTON_MASS, Particles, simulate

SMALL_TPC = {"sectors_per_side": 12, "first_sector_angle": 0, "drift_length": 160, "row_x": list(range(40, 130, 2))}
CLEAN = {"noise_share": 0, "dead_share": 0}


async def reconstruct(engine, event):
    return await engine.run(event.frame, event.settings)


def pions(count, seed=0, **fixed):
    rng = np.random.default_rng(seed)
    drawn = {
        "phi": rng.uniform(-np.pi, np.pi, count),
        "tgl": rng.uniform(-0.9, 0.9, count),
        "pt": rng.uniform(0.3, 2, count),
        "charge": rng.choice([-1, 1], count),
    }
    return Particles(**drawn | fixed)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bz": -0.2},
        {"table": "points"},
        {"geometry": "alice-run1", "diffusion_scale": 1.3, "dead_share": 0.05},
        {"geometry": SMALL_TPC, "table": "points", "multiplicity": 100},
    ],
    ids=["default", "weak negative field", "points", "worn detector", "another detector"],
)
async def test_collisions_are_reconstructed(engine, options):
    event = simulate("pbpb", seed=3, **{"multiplicity": 400} | options)
    quality = score(event.truth, await reconstruct(engine, event))
    assert quality.efficiency > 0.98
    assert quality.fake_rate < 0.01
    assert quality.clone_rate < 0.02
    assert quality.hit_completeness > 0.96
    assert quality.pt_resolution < 0.03


async def test_with_no_field_no_momentum_is_invented(engine):
    event = simulate("pbpb", seed=4, multiplicity=100, bz=0)
    result = await reconstruct(engine, event)
    assert score(event.truth, result).efficiency > 0.98
    assert np.isnan(result["tracks.q_over_pt"]).all()
    assert np.isnan(result["tracks.pt"]).all()
    assert not result["tracks.charge"].any()
    assert np.isnan(result["tracks.cov"][:, 10:]).all()
    assert np.isfinite(result["tracks.cov"][:, :10]).all()
    assert np.median(np.abs(result["tracks.dca_xy"])) < 0.5


async def test_the_covariance_is_true(engine):
    event = simulate(particles=pions(600), seed=5)
    result = await reconstruct(engine, event)
    particle = match_tracks(event.truth, result).particle
    at_first_hit = np.isclose(result["tracks.x"], event.truth["particles.x"][particle], atol=1e-3)
    assert at_first_hit.mean() > 0.95
    names = ("y", "z", "sin_phi", "tgl", "q_over_pt")
    errors = np.stack([result[f"tracks.{n}"] - event.truth[f"particles.{n}"][particle] for n in names], 1)[at_first_hit]
    cov = np.zeros((len(errors), 5, 5))
    rows, columns = np.tril_indices(5)
    cov[:, rows, columns] = cov[:, columns, rows] = result["tracks.cov"][at_first_hit]
    pulls = np.linalg.solve(np.linalg.cholesky(cov), errors[..., None])[..., 0]  # tests the correlations too
    assert np.abs(pulls.mean(0)).max() < 0.2
    assert pulls.std(0) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("bz", [0.5, -0.5])
async def test_an_ideal_track_gives_its_birth_values(engine, bz):
    phi, tgl, charge = np.array([0.3, 2.0, -2.9]), np.array([0.5, -0.8, 0.1]), np.array([1, -1, 1])
    left = 3.0  # of the beam line, looking along the track
    born = Particles(phi=phi, tgl=tgl, pt=0.6, charge=charge, x=-left * np.sin(phi), y=left * np.cos(phi), z=-4)
    event = simulate(particles=born, bz=bz, material=False, smearing=False, **CLEAN)
    event.settings["detector"]["gas"] = {"density": 0}
    result = await reconstruct(engine, event)
    order = match_tracks(event.truth, result).particle
    assert sorted(order) == [0, 1, 2]
    assert result["tracks.pt"] == pytest.approx(0.6, rel=1e-3)
    assert result["tracks.charge"].tolist() == charge[order].tolist()
    assert result["tracks.phi"] == pytest.approx(phi[order], abs=1e-3)
    assert result["tracks.eta"] == pytest.approx(np.arcsinh(tgl[order]), abs=1e-3)
    assert result["tracks.dca_xy"] == pytest.approx(left, abs=0.05)
    assert result["tracks.z0"] == pytest.approx(-4, abs=0.05)


async def test_energy_loss_leaves_no_bias_at_low_momentum(engine):
    event = simulate(particles=pions(1500, pt=0.13), seed=6, **CLEAN)
    result = await reconstruct(engine, event)
    matches = match_tracks(event.truth, result)
    first_leg = matches.leg == 0
    ratio = result["tracks.q_over_pt"][first_leg] / event.truth["particles.q_over_pt"][matches.particle[first_leg]]
    assert np.median(ratio) == pytest.approx(1, abs=1e-3)


async def test_a_track_is_whole_across_sectors_and_the_electrode(engine):
    event = simulate(particles=Particles(phi=0.6, tgl=0.2, pt=0.35, z=-30), **CLEAN)
    result = await reconstruct(engine, event)
    assert result["tracks.flags"].tolist() == [TrackFlag.CROSSES_SECTORS | TrackFlag.CROSSES_ELECTRODE]
    assert result["tracks.n_hits"][0] >= 0.98 * len(event.frame["clusters.row"])


async def test_no_vertex_is_assumed(engine):
    rng = np.random.default_rng(1)
    place = rng.uniform(-np.pi, np.pi, 100)
    born = {"x": 100 * np.cos(place), "y": 100 * np.sin(place), "z": rng.uniform(-120, 120, 100)}
    event = simulate(particles=pions(100, phi=place + rng.uniform(-0.5, 0.5, 100), **born))
    assert findable(event.truth).sum() > 90
    assert score(event.truth, await reconstruct(engine, event)).efficiency > 0.98


async def test_pieces_are_joined_across_a_dead_region(engine):
    event = simulate(particles=pions(50), **CLEAN)
    alive = np.abs(event.frame["clusters.row"] - 75.0) > 15
    result = await engine.run({name: column[alive] for name, column in event.frame.items()}, event.settings)
    assert len(result["tracks.pt"]) == 50
    assert np.mean(result["tracks.flags"] & TrackFlag.MERGED > 0) > 0.8
    owner = event.truth["rows.particle"][alive][result["hits.cluster"]]
    assert len(set(zip(result["hits.track"], owner, strict=True))) == 50


async def test_an_outlier_is_rejected(engine):
    event = simulate(particles=Particles(phi=0.25, tgl=0.3, pt=2), smearing=False, **CLEAN)
    moved = int(np.argmax(event.frame["clusters.row"] == 70))
    event.frame["clusters.pad"][moved] += 0.6
    result = await reconstruct(engine, event)
    assert set(range(152)) - set(result["hits.cluster"].tolist()) == {moved}


async def test_dedx_follows_the_ionisation(engine):
    mass = np.resize([0.13957, PROTON_MASS], 200)
    event = simulate(particles=pions(200, mass=mass, pt=0.6))
    result = await reconstruct(engine, event)
    particle = match_tracks(event.truth, result).particle
    response = result["tracks.dedx"] / event.truth["particles.ionisation"][particle]
    is_proton = mass[particle] == PROTON_MASS
    assert np.median(response[is_proton]) == pytest.approx(np.median(response[~is_proton]), rel=0.1)
    assert response[~is_proton].std() < 0.07 * response[~is_proton].mean()


async def test_the_tables_agree_with_each_other(engine, collision):
    result = await reconstruct(engine, collision)
    assert np.array_equal(np.bincount(result["hits.track"]), result["tracks.n_hits"])
    assert np.array_equal(result["tracks.ndf"], 2 * result["tracks.n_hits"] - 5)
    same_track = np.diff(result["hits.track"]) == 0
    assert (np.diff(collision.frame["clusters.row"][result["hits.cluster"]].astype(int))[same_track] > 0).all()
    assert all(np.isfinite(column).all() for column in result.values())


async def test_optional_columns_and_outputs_may_be_left_out(engine):
    event = simulate(table="points", multiplicity=20)
    bare = {name: event.frame[name] for name in ("points.x", "points.y", "points.z")}
    result = await engine.run(bare, event.settings)
    assert score(event.truth, result).efficiency == 1
    assert "tracks.dedx" not in result
    assert set(await engine.run(bare, event.settings | {"outputs": ["hits"]})) == {
        "hits.track",
        "hits.cluster",
        "meta.json",
    }
