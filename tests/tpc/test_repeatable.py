"""The same frame gives the same tracks, whatever the threads, the order of its rows, or the back end."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline import Calibration, Engine
from driftline.kernels.kernel import kernels_under
from driftline.tpc import CHAIN
from driftline.tpc.simulation import simulate
from tests.support.ptx_device import PtxDevice

FLAWS = {"gain_spread": 0.1, "dead_pads": 0.01, "distortion": 1.0, "field_variation": 0.03}


def assert_identical(result, other):
    assert result.keys() == other.keys()
    for name in result:
        assert result[name].tobytes() == other[name].tobytes(), name


def tracks_by_hits(result):
    hits = np.split(result["hits.cluster"], np.cumsum(result["tracks.n_hits"])[:-1])
    return {tuple(held): track for track, held in enumerate(hits)}


@pytest.mark.parametrize("threads", [1, 5])
async def test_threads_do_not_matter(engine, collision, threads):
    async with Engine(threads=threads) as other:
        result = await other.run(collision.frame, collision.settings)
    assert_identical(result, await engine.run(collision.frame, collision.settings))


@pytest.mark.parametrize("per_lane", [1, 3])
async def test_the_seeds_that_share_a_lane_do_not_matter(engine, collision, monkeypatch, per_lane):
    usual = await engine.run(collision.frame, collision.settings)
    monkeypatch.setattr("driftline.tpc.finding.waves.MAX_SEEDS_PER_LANE", per_lane)
    assert_identical(await engine.run(collision.frame, collision.settings), usual)


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from(["clusters", "points"]))
async def test_the_order_of_rows_does_not_matter(engine, seed, table):
    event = simulate("pbpb", seed=seed, multiplicity=60, table=table)
    coarse = "clusters.time" if table == "clusters" else "points.z"
    event.frame[coarse] = np.round(event.frame[coarse] * 2) / 2  # so that many hits tie
    order = np.random.default_rng(seed).permutation(len(event.frame[coarse]))
    shuffled = dict(await engine.run({name: column[order] for name, column in event.frame.items()}, event.settings))
    shuffled["hits.cluster"] = order[shuffled["hits.cluster"]].astype(np.int32)
    assert_identical(shuffled, await engine.run(event.frame, event.settings))


@pytest.mark.ptx
async def test_the_chain_from_ptx_agrees_with_the_cpu(engine):
    events = [
        simulate("pbpb", seed=2, multiplicity=60, dead_share=0.1),
        simulate("pbpb", seed=3, multiplicity=30, table="points", bz=0),
        simulate("pbpb", seed=5, multiplicity=20, time_bins=700, collisions=3, imperfections=FLAWS),
    ]
    async with Engine(device := PtxDevice()) as from_ptx:
        for event in events:
            job = event.frame, event.settings | {"outputs": ["tracks", "hits", "vertices"]}
            calibration = Calibration("", event.calibration)
            cpu, gpu = [await each.run(*job, calibration=calibration) for each in (engine, from_ptx)]
            assert len(cpu["tracks.x"]) > 50
            assert tracks_by_hits(gpu) == tracks_by_hits(cpu)
            for name in cpu:
                np.testing.assert_allclose(gpu[name], cpu[name], rtol=2e-3, atol=2e-3, err_msg=name)
        raw = simulate("pbpb", seed=4, multiplicity=60, table="digits", events=2, imperfections={"dead_pads": 0.02})
        job = raw.frame, raw.settings | {"outputs": ["clusters"]}
        cpu, gpu = [await each.run(*job, calibration=Calibration("", raw.calibration)) for each in (engine, from_ptx)]
        assert len(cpu["clusters.pad"]) > 10_000
        for name in cpu:  # clusters are rounded, so a few differ by one step
            assert np.mean(gpu[name] != cpu[name]) < 1e-3, name
    tested_apart = kernels_under("driftline.tpc.compression")
    assert device.launched == {kernel.name for kernel in CHAIN.kernels() if kernel not in tested_apart}
