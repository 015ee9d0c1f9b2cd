"""Scores of results whose faults are known."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline.errors import FrameError
from driftline.tpc.quality import findable, match_tracks, score
from driftline.tpc.simulation import simulate

# Particles 0 and 1 are findable and share row 39; 0 has a second leg; 2 is too slow; rows from 159 on are noise.
FIRST, SECOND, SLOW, RETURN, NOISE = range(40), range(39, 79), range(79, 119), range(119, 159), range(159, 200)
LINKS = sorted(
    (row, particle, leg)
    for rows, particle, leg in [(FIRST, 0, 0), (SECOND, 1, 0), (SLOW, 2, 0), (RETURN, 0, 1)]
    for row in rows
)
TRUTH = {
    **dict(zip(("links.cluster", "links.particle", "links.leg"), np.array(LINKS, np.int32).T, strict=True)),
    "rows.particle": np.repeat([0, 1, 2, 0, -1], [40, 39, 40, 40, 41]),
    "particles.pt": np.array([1.0, 0.5, 0.1]),
    "particles.q_over_pt": np.array([1.0, -2.0, 10.0]),
    "particles.n_hits": np.array([40, 40, 40]),
}


def result_of(*tracks, q_over_pt=1.0):
    return {
        "tracks.q_over_pt": np.full(len(tracks), q_over_pt),
        "hits.track": np.repeat(np.arange(len(tracks)), [len(rows) for rows in tracks]),
        "hits.cluster": np.array([row for rows in tracks for row in rows], np.int32),
    }


@pytest.mark.parametrize(
    ("tracks", "efficiency", "fake_rate", "clone_rate"),
    [
        pytest.param([FIRST, SECOND], 1, 0, 0, id="perfect"),
        pytest.param([FIRST], 0.5, 0, 0, id="one lost"),
        pytest.param([FIRST[:20], FIRST[20:]], 0.5, 0, 0.5, id="split"),
        pytest.param([FIRST, RETURN], 0.5, 0, 0, id="another leg is no clone"),
        pytest.param([RETURN], 0, 0, 0, id="a later leg finds nothing"),
        pytest.param([SLOW], 0, 0, 0, id="unfindable but real"),
        pytest.param([FIRST[:9]], 0, 0, 0, id="too short"),
        pytest.param([[*FIRST, *NOISE[:10]]], 0.5, 0, 0, id="just pure"),
        pytest.param([[*FIRST, *NOISE[:11]]], 0, 1, 0, id="just impure"),
        pytest.param([NOISE, [], FIRST, [*FIRST[:20], *SECOND[20:]]], 0.5, 0.75, 0, id="fakes"),
    ],
)
def test_rates(tracks, efficiency, fake_rate, clone_rate):
    quality = score(TRUTH, result_of(*tracks))
    assert (quality.n_tracks, quality.n_findable) == (len(tracks), 2)
    assert (quality.efficiency, quality.fake_rate, quality.clone_rate) == (efficiency, fake_rate, clone_rate)


def test_completeness_is_that_of_each_particles_best_track():
    assert score(TRUTH, result_of(FIRST[:10], FIRST[10:], SECOND)).hit_completeness == (0.75 + 1) / 2


def test_the_cuts_decide_what_is_findable():
    assert findable(TRUTH).tolist() == [True, True, False]
    assert findable(TRUTH, min_pt=0.05).all()
    assert not findable(TRUTH, min_hits=41).any()


def test_what_cannot_be_measured_is_nan():
    nothing = score(TRUTH, result_of())
    assert nothing.efficiency == 0
    assert np.isnan([nothing.fake_rate, nothing.clone_rate, nothing.hit_completeness, nothing.pt_resolution]).all()
    assert math.isnan(score(simulate(multiplicity=0).truth, result_of()).efficiency)
    assert math.isnan(score(TRUTH, result_of(FIRST, SECOND, q_over_pt=np.nan)).pt_resolution)


def test_the_truth_of_a_simulation_scores_perfectly_but_for_the_error_put_in():
    truth = simulate(multiplicity=150).truth
    wanted = np.flatnonzero(findable(truth))
    tracks = [truth["links.cluster"][(truth["links.particle"] == each) & (truth["links.leg"] == 0)] for each in wanted]
    error = np.random.default_rng(1).normal(1, 0.02, len(wanted))
    error[:3] = -50
    quality = score(truth, result_of(*tracks, q_over_pt=truth["particles.q_over_pt"][wanted] * error))
    assert (quality.efficiency, quality.fake_rate, quality.clone_rate, quality.hit_completeness) == (1, 0, 0, 1)
    assert quality.pt_resolution == pytest.approx(0.02, rel=0.2)


@given(st.lists(st.sets(st.integers(0, 199) | st.just(39)), max_size=6), st.randoms())
def test_matches_agree_with_a_plain_count_for_hits_in_any_order(tracks, random):
    result = result_of(*tracks)
    order = random.sample(range(len(result["hits.track"])), len(result["hits.track"]))
    matches = match_tracks(TRUTH, result | {key: result[key][order] for key in ("hits.track", "hits.cluster")})
    for track, rows in enumerate(tracks):
        votes = Counter(particle for row, particle, _ in LINKS if row in rows)
        winner = max(sorted(votes), key=votes.get, default=-1)
        assert matches.particle[track] == winner
        assert matches.purity[track] == votes[winner] / max(len(rows), 1)
        assert matches.first_leg_hits[track] == sum((row, winner, 0) in LINKS for row in rows)


@pytest.mark.parametrize(
    ("result", "column", "row"),
    [
        ({"tracks.q_over_pt": np.ones(1)}, "hits.track", None),
        (result_of([5, 200]), "hits.cluster", 1),
        (result_of([-1]), "hits.cluster", 0),
        (result_of([5]) | {"hits.track": np.array([1])}, "hits.track", 0),
        (result_of([5]) | {"hits.cluster": np.array([5, 6])}, "hits.cluster", None),
    ],
)
def test_a_result_that_does_not_belong_to_the_truth_is_refused(result, column, row):
    with pytest.raises(FrameError, match=column) as refusal:
        score(TRUTH, result)
    assert (refusal.value.column, refusal.value.row) == (column, row)
