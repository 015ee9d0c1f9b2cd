"""Reports on results that are made from the truth, with known faults put in."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline.errors import FrameError, SettingsError
from driftline.tpc.quality import findable, match_tracks, report, report_text, score
from driftline.tpc.quality.links import REACH, read_links
from driftline.tpc.simulation import Particles, simulate

ERRORS = {"y": 0.03, "z": 0.05, "sin_phi": 0.001, "tgl": 0.002, "q_over_pt": 0.01}


def perfect(truth, particles=None):
    """A track for each particle, by default each findable one, and a vertex for each collision."""
    particles = np.flatnonzero(findable(truth)) if particles is None else particles
    hits = [truth["links.cluster"][(truth["links.particle"] == one) & (truth["links.leg"] == 0)] for one in particles]
    covariance = np.diag(np.square(list(ERRORS.values())))[np.tril_indices(5)]
    names = ("alpha", "x", "t0", "pt", "eta", *ERRORS)
    return {
        **{f"tracks.{name}": truth[f"particles.{name}"][particles] for name in names},
        "tracks.cov": np.tile(covariance, (len(particles), 1)),
        "tracks.t0_sigma": np.full(len(particles), 2.0),
        "tracks.dedx": 50 * truth["particles.ionisation"][particles],
        "tracks.vertex": truth["particles.collision"][particles],
        "hits.track": np.repeat(np.arange(len(particles)), list(map(len, hits))),
        "hits.cluster": np.concatenate([np.empty(0, int), *hits]),
        **{f"vertices.{name}": truth[f"collisions.{name}"].copy() for name in ("x", "y", "z", "t0")},
    }


@pytest.fixture(scope="module")
def truth():
    return simulate(time_bins=3000, collisions=10, multiplicity=25).truth


def test_residuals_and_pulls_are_those_put_in(truth):
    result, rng = perfect(truth), np.random.default_rng(1)
    late, dedx_error, *errors = rng.standard_normal((7, len(result["tracks.z"])))
    result["tracks.t0"] += 1 + 3 * late
    result["tracks.z"] += np.sign(result["tracks.z"]) * (1 + 3 * late) * 0.516
    result["tracks.dedx"] *= 1 + 0.05 * dedx_error
    for (name, sigma), error in zip(ERRORS.items(), errors, strict=True):
        result[f"tracks.{name}"] += sigma * error
    judged = report(truth, result)
    for name, sigma in ERRORS.items():
        parameter = judged.parameters[name]
        assert (parameter.residual.width / sigma, parameter.pull.width) == pytest.approx((1, 1), rel=0.12)
        assert abs(parameter.pull.median) < 0.2
    t0 = judged.parameters["t0"]
    assert (t0.residual.width, t0.pull.width) == pytest.approx((3, 1.5), rel=0.12)
    assert t0.pull.median == pytest.approx(0.5, abs=0.25)
    assert (judged.dedx.median, judged.overall.dedx_resolution) == pytest.approx((50, 0.05), rel=0.12)


@pytest.mark.parametrize("charge", [1, -1])
def test_a_track_is_compared_at_its_own_inner_end_in_its_own_frame(charge):
    truth = simulate(particles=Particles(phi=0.2, tgl=0.7, pt=0.2, charge=charge), material=False, dead_share=0).truth
    radius, alpha = 0.2 / (2.99792458e-3 * 0.5), truth["particles.alpha"] + np.radians(20 * -charge)

    def compared(arc):
        heading = 0.2 - charge * arc / radius - alpha
        position = 2 * radius * np.sin(arc / radius / 2) * np.exp(1j * (heading + charge * arc / radius / 2))
        state = {"alpha": alpha, "x": position.real, "y": position.imag, "sin_phi": np.sin(heading), "z": [0.7 * arc]}
        return report(truth, perfect(truth) | {f"tracks.{name}": value for name, value in state.items()}).parameters

    near, far = compared(93.0), compared(110.0)
    assert {name: each.residual.median for name, each in near.items()} == pytest.approx(
        dict.fromkeys(ERRORS, 0), abs=1e-6
    )
    assert far["y"].residual.n == 0


def test_losses_and_clones_show_in_their_own_bins(truth):
    pt, eta, wanted = truth["particles.pt"], truth["particles.eta"], findable(truth)
    kept, doubled = wanted & ~((eta >= 0) & (eta < 0.3)), (pt >= 1) & (pt < 2)
    judged = report(truth, perfect(truth, np.concatenate([np.flatnonzero(kept), np.flatnonzero(kept & doubled)])))
    assert {part.low: part.quality.efficiency for part in judged.by_eta if part.quality.efficiency < 1} == {0: 0}
    assert {part.low: part.quality.clone_rate for part in judged.by_pt if part.quality.clone_rate > 0} == {1: 0.5}
    for bins in (judged.by_pt, judged.by_eta):
        assert sum(part.quality.n_findable for part in bins) == judged.overall.n_findable == wanted.sum()
        assert sum(part.quality.n_tracks for part in bins) == judged.overall.n_tracks


def test_vertices_that_are_lost_misplaced_or_split(truth):
    result = perfect(truth)
    vertex = result["tracks.vertex"]
    result |= {name: np.append(values, values[2]) for name, values in result.items() if name.startswith("vertices")}
    vertex[vertex == 0] = -1
    result["vertices.z"] += 0.1
    result["vertices.z"][1] += 3
    vertex[np.flatnonzero(vertex == 2)[:3]] = 10
    judged = report(truth, result).vertices
    assert (judged.n_findable, judged.efficiency, judged.fake_rate, judged.clone_rate) == (10, 0.8, 2 / 11, 1 / 11)
    assert judged.residuals["z"].median == pytest.approx(0.1)


def test_a_collision_needs_five_primaries_with_tracks(truth):
    primaries = findable(truth) & truth["particles.primary"]
    chosen = [
        np.flatnonzero(primaries & (truth["particles.collision"] == one))[:count] for one, count in enumerate([4, 5])
    ]
    assert report(truth, perfect(truth, np.concatenate(chosen))).vertices.n_findable == 1


@pytest.mark.parametrize("readout", [{"events": 4}, {"time_bins": 900, "collisions": 4}], ids=["events", "continuous"])
def test_a_results_own_clusters_are_matched_by_place(readout):
    truth, rng = simulate(table="digits", **readout).truth, np.random.default_rng(1)
    result, order = perfect(truth), rng.permutation(len(truth["rows.row"]))
    with pytest.raises(FrameError, match="add clusters to outputs"):
        score(truth, result)
    result |= {name.replace("rows", "clusters"): truth[name][order] for name in truth if name.startswith("rows")}
    result["hits.cluster"] = np.argsort(order)[result["hits.cluster"]]
    for name in ("clusters.pad", "clusters.time"):
        result[name] += rng.normal(0, 0.2, len(order))
    assert np.array_equal(match_tracks(truth, result).particle, np.flatnonzero(findable(truth)))
    assert score(truth, result).hit_completeness > 0.995


PLACE = ("event", "sector", "row", "pad", "time")
PLACES = st.lists(st.tuples(*[st.integers(0, 1)] * 3, st.integers(0, 5), st.integers(-8, 24).map(lambda n: n / 4)))


@given(PLACES, PLACES)
def test_each_cluster_is_linked_to_the_nearest_within_reach(true, found):
    true, found = (np.reshape(places, (-1, 5)) for places in (true, found))
    each = np.arange(len(true))
    truth = dict.fromkeys(("rows.particle", "links.cluster", "links.particle", "links.leg", "particles.pt"), each)
    truth |= {f"rows.{name}": values for name, values in zip(PLACE, true.T, strict=True)}
    links = read_links(truth, {f"clusters.{name}": values for name, values in zip(PLACE, found.T, strict=True)})

    distance = np.linalg.norm((found[:, None] - true) * [100, 100, 100, 1, 1], axis=2)
    distance[distance > REACH] = np.inf
    linked = np.full_like(distance, np.inf)
    linked[links.cluster, links.particle] = distance[links.cluster, links.particle]
    nearest = [distance.min(axis, initial=np.inf, keepdims=True) for axis in (0, 1)]
    assert np.isfinite(linked).sum() == len(links.cluster)
    assert np.all(np.isinf(linked) | (linked == nearest[0]) | (linked == nearest[1]))
    for axis in (0, 1):
        assert np.array_equal(linked.min(axis, initial=np.inf, keepdims=True), nearest[axis])


def test_a_report_of_nothing_is_strict_json_and_text(truth):
    judged = report(truth, perfect(truth, np.empty(0, int)))
    data = json.loads(judged.to_json(), parse_constant=pytest.fail)
    assert (data["overall"]["efficiency"], data["overall"]["fake_rate"], data["by_pt"][-1]["high"]) == (0, None, None)
    assert "10 vertices: fakes 100.00%, clones 0.00%, efficiency - of 0 collisions" in report_text(judged)
    assert "nan" not in report_text(judged)


def test_bad_input_is_named(truth):
    result = perfect(truth)
    with pytest.raises(FrameError, match=r"tracks\.cov has the shape"):
        report(truth, result | {"tracks.cov": result["tracks.cov"][:, :5]})
    with pytest.raises(FrameError, match=r"tracks\.vertex is 10"):
        report(truth, result | {"tracks.vertex": result["tracks.vertex"] + 1})
    with pytest.raises(FrameError, match=r"has format \[2\]"):
        report(truth | {"meta.format": np.array([2])}, result)
    with pytest.raises(SettingsError, match="min_purity: is 80"):
        report(truth, result, min_purity=80)
