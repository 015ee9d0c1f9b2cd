"""Frames of many triggered events, and their vertices."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.errors import FrameError
from driftline.tpc.events import MAX_EVENTS
from driftline.tpc.quality import report
from driftline.tpc.simulation import Particles, simulate

EVERYTHING = {"outputs": ["tracks", "hits", "vertices"]}


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from(["clusters", "points"]), st.integers(-(2**40), 2**40).filter(bool))
async def test_events_in_one_frame_give_what_they_give_alone(checked_engine, seed, table, spacing):
    batch = simulate(seed=seed, events=4, table=table)
    numbers, job = batch.frame.pop(f"{table}.event").astype(np.int64) * spacing, batch.settings | EVERYTHING
    together = await checked_engine.run(batch.frame | {f"{table}.event": numbers}, job)
    assert (np.diff(together["tracks.event"]) >= 0).all()
    for number in np.unique(numbers):
        alone = await checked_engine.run({name: column[numbers == number] for name, column in batch.frame.items()}, job)
        for name in ("tracks.q_over_pt", "tracks.n_hits", "tracks.flags", "vertices.z"):
            own = together[name][together[name.split(".")[0] + ".event"] == number]
            np.testing.assert_array_equal(np.sort(own), np.sort(alone[name]), name)
    np.testing.assert_array_equal(numbers[together["hits.cluster"]], together["tracks.event"][together["hits.track"]])


@pytest.mark.parametrize("bz", [0.5, 0.0])
async def test_small_collisions_get_their_vertex(checked_engine, bz):
    batch = simulate(seed=2, events=100, multiplicity=2.5, bz=bz)
    result = await checked_engine.run(batch.frame, batch.settings | EVERYTHING)
    vertices, vertex = report(batch.truth, result).vertices, result["tracks.vertex"]
    assert vertices.n_findable > 40
    assert vertices.efficiency >= 0.95
    assert vertices.fake_rate < 0.05
    np.testing.assert_array_equal(np.bincount(vertex[vertex >= 0]), result["vertices.n_tracks"])
    np.testing.assert_array_equal(result["vertices.event"][vertex[vertex >= 0]], result["tracks.event"][vertex >= 0])


async def test_pile_up_gets_a_vertex_of_its_own(engine):
    rng = np.random.default_rng(3)
    z = np.repeat([-6.0, 9.0], [40, 8])
    shot = Particles(phi=rng.uniform(0, 6.28, 48), tgl=rng.uniform(-0.8, 0.8, 48), pt=2.0, x=0.3, y=-0.2, z=z)
    event = simulate(particles=shot)
    result = await engine.run(event.frame, event.settings | {"outputs": ["vertices"]})
    np.testing.assert_allclose(result["vertices.z"], [-6, 9], atol=0.15)
    np.testing.assert_allclose([result["vertices.x"][0], result["vertices.y"][0]], [0.3, -0.2], atol=0.12)


async def test_too_many_events_are_refused(engine, collision):
    numbers = np.arange(len(collision.frame["clusters.pad"])) % (MAX_EVENTS + 1)
    with pytest.raises(FrameError, match="10001 events"):
        await engine.run(collision.frame | {"clusters.event": numbers}, collision.settings)
