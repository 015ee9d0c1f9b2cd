"""What the display makes of a result."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline import Calibration
from driftline.errors import FrameError, SettingsError
from driftline.tpc import TrackFlag
from driftline.tpc.display import Source, View, pick_track, scene, spectra
from driftline.tpc.simulation import simulate

ALL = {"max_tracks": 20_000, "max_clusters": 300_000}
FRAMES = {
    "clusters": {},
    "points": {"table": "points"},
    "digits": {"table": "digits"},
    "negative field": {"bz": -0.5},
    "no field": {"bz": 0},
    "continuous": {"time_bins": 4000, "collisions": 3},
    "events": {"events": 3},
}


async def reconstructed(engine, simulation, **settings):
    return Source(await engine.run(simulation.frame, simulation.settings | settings), simulation.frame)


@pytest.fixture(scope="module")
async def jobs(engine):
    made = {name: simulate("pp", seed=3, multiplicity=15, **options) for name, options in FRAMES.items()}
    return {name: (simulation, await reconstructed(engine, simulation)) for name, simulation in made.items()}


def points_of(part):
    return np.transpose([part[axis] if isinstance(part, dict) else getattr(part, axis) for axis in "xyz"])


def assert_tracks_lie_on_their_hits(source):
    """Helices come from the fit and hits from the frame, so they meet only if both are drawn rightly."""
    rows = np.flatnonzero((source.tracks["n_hits"] > 60) & ~(source.tracks["pt"] < 0.3))
    assert len(rows) > 5
    ends = []
    for row in rows:
        picked = pick_track(source, int(row))
        assert len(picked.hits["x"]) == picked.parameters["n_hits"]
        ends.append(np.linalg.norm(points_of(picked.line)[[0, -1]] - points_of(picked.hits)[[0, -1]], axis=1))
    assert (np.median(ends, axis=0) < [0.3, 0.8]).all()


@pytest.mark.parametrize("name", FRAMES)
def test_tracks_lie_on_their_hits(jobs, name):
    assert_tracks_lie_on_their_hits(jobs[name][1])


async def test_a_compressed_frame_shows_the_clusters_that_it_held(engine, jobs):
    simulation, source = jobs["clusters"]
    packed = await engine.run(simulation.frame, simulation.settings | {"outputs": ["compressed"]})
    frame = {"compressed.bytes": packed["compressed.bytes"]}
    unpacked = Source(await engine.run(frame, simulation.settings), frame)
    assert unpacked.n_clusters == source.n_clusters
    assert_tracks_lie_on_their_hits(unpacked)


async def test_a_calibrations_timing_is_applied(engine):
    simulation = simulate("pp", multiplicity=15, imperfections={"drift_velocity_error": 0.05, "time_offset": 10})
    calibration = Calibration("run", simulation.calibration)
    result = await engine.run(simulation.frame, simulation.settings, calibration=calibration)
    assert_tracks_lie_on_their_hits(Source(result, simulation.frame, calibration))
    assert "calibration is not at hand" in scene(Source(result, simulation.frame), View()).notes[0]


def test_a_small_event_is_shown_whole(jobs):
    simulation, source = jobs["points"]
    shown = scene(source, View())
    assert (shown.notes, len(shown.tracks.row)) == ([], len(source.tracks["pt"]))
    assert shown.hits.total == len(np.unique(source.hits["cluster"]))
    assert np.allclose(np.sort(shown.hits.z + shown.loose.z), np.sort(simulation.frame["points.z"]), atol=0.051)


@given(st.integers(0, 80), st.integers(0, 8000), st.floats(0, 2))
def test_thinning_keeps_to_its_limits_and_says_so(jobs, max_tracks, max_clusters, min_pt):
    source = jobs["clusters"][1]
    view = View(max_tracks=max_tracks, max_clusters=max_clusters, min_pt=min_pt)
    shown = scene(source, view)
    n_clusters = shown.hits.total + shown.loose.total
    assert shown.tracks.total == np.count_nonzero(source.tracks["pt"] >= min_pt)
    assert len(set(shown.tracks.row)) == min(max_tracks, shown.tracks.total)
    assert len(shown.hits.x + shown.loose.x) == min(max_clusters, n_clusters)
    assert bool(shown.notes) == (max_tracks < shown.tracks.total or max_clusters < n_clusters)
    assert shown == scene(source, view)


def test_a_continuous_frame_is_shown_a_collision_at_a_time(jobs):
    simulation, source = jobs["continuous"]
    window = scene(source, View()).window
    assert np.allclose(window.collisions, np.sort(simulation.truth["collisions.t0"]), atol=35)
    assert (window.start + window.stop) / 2 in window.collisions
    assert sum(window.profile) == len(source.tracks["t0"])
    for time in window.collisions:
        shown = scene(source, View(start=time - 35, stop=time + 35))
        assert shown.tracks.row == np.flatnonzero(abs(source.tracks["t0"] - time) < 35).tolist() != []
        assert np.abs(shown.hits.z + shown.loose.z).max() < 251
    assert scene(source, View(start=-1000)).tracks.total == len(source.tracks["t0"])
    assert scene(source, View(start=1e6, stop=2e6)).tracks.total == 0


def test_events_share_the_frame_out(jobs):
    source = jobs["events"][1]
    first = scene(source, View())
    assert (first.events.shown, first.events.numbers) == ("0", ["0", "1", "2"])
    parts = [scene(source, View(event=event, **ALL)) for event in range(3)]
    assert sorted(row for part in parts for row in part.tracks.row) == list(range(first.n_tracks))
    for event, part in enumerate(parts):
        assert part.hits.total + part.loose.total == np.count_nonzero(source.clusters["event"] == event)


@pytest.mark.parametrize(
    ("name", "view", "field"),
    [
        ("events", {"event": 7}, "event"),
        ("events", {"event": 1 << 70}, "event"),
        ("clusters", {"event": 0}, "event"),
        ("clusters", {"start": 0}, "start"),
        ("continuous", {"start": 5, "stop": 5}, "stop"),
    ],
)
def test_a_view_that_the_frame_lacks_is_refused(jobs, name, view, field):
    with pytest.raises(SettingsError) as refused:
        scene(jobs[name][1], View(**view))
    assert refused.value.field == field


@pytest.mark.parametrize("name", ["clusters", "continuous", "events"])
async def test_what_is_missing_is_said(engine, jobs, name):
    simulation = jobs[name][0]
    without_hits = scene(await reconstructed(engine, simulation, outputs=["tracks"]), View())
    assert (without_hits.hits.total, without_hits.notes[0][:8]) == (0, "Hits are")
    assert np.isfinite(without_hits.tracks.x).all()
    without_frame = scene(Source(await engine.run(simulation.frame, simulation.settings)), View())
    assert (without_frame.tracks.row, without_frame.notes[0][:11]) == (without_hits.tracks.row, "No clusters")
    nothing = {key: column[:0] for key, column in simulation.frame.items()}
    empty = Source(await engine.run(nothing, simulation.settings), nothing)
    assert (scene(empty, View()).tracks.total, spectra(empty).n_tracks) == (0, 0)


async def test_a_result_with_nothing_to_show_or_another_frame_is_refused(engine, jobs):
    simulation = jobs["clusters"][0]
    with pytest.raises(FrameError, match="tracks as an output"):
        await reconstructed(engine, simulation, outputs=["hits"])
    shorter = {key: column[:10] for key, column in simulation.frame.items()}
    with pytest.raises(FrameError, match="is it the right one"):
        Source(await engine.run(simulation.frame, simulation.settings), shorter)


def test_spectra_count_each_particle_once(jobs):
    source = jobs["events"][1]
    found = spectra(source)
    assert found.later_legs == np.count_nonzero(source.tracks["flags"] & TrackFlag.LATER_LEG) > 0
    for histogram in (found.pt, found.eta, found.phi, found.n_hits, found.dedx):
        assert np.sum(histogram.counts) + histogram.outside + found.later_legs == len(source.tracks["pt"])
        assert histogram.outside <= 1
    no_field = spectra(jobs["no field"][1])
    assert (no_field.pt, no_field.dedx) == (None, None)
