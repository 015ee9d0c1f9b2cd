"""Compression as a job asks for it."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from driftline.errors import FrameError, SettingsError
from driftline.tpc.geometry import preset
from driftline.tpc.simulation import simulate
from tests.support.codec import O2_ROUNDING, SORTED_BY, as_stored, assert_same, clusters_of


async def compressed(engine, frame, settings, **rounding):
    result = await engine.run(frame, settings | {"outputs": ["compressed"], "compression": rounding})
    assert result.keys() == {"compressed.bytes", "meta.json"}
    return {"compressed.bytes": result["compressed.bytes"]}


@pytest.mark.parametrize("rounding", [{}, O2_ROUNDING])
async def test_a_stream_is_tracked_as_its_clusters_are(checked_engine, collision, rounding):
    frame = await compressed(checked_engine, collision.frame, collision.settings, **rounding)
    result = await checked_engine.run(frame, collision.settings)
    stored = as_stored(clusters_of(collision.frame), **rounding)
    assert_same(clusters_of(result), stored)
    direct = await checked_engine.run({f"clusters.{name}": stored[name] for name in stored}, collision.settings)
    assert len(direct["tracks.x"]) > 500
    for name in direct:
        np.testing.assert_array_equal(result[name], direct[name], err_msg=name)


async def test_the_track_model_saves_bits(engine, codec, collision):
    frame = await compressed(engine, collision.frame, collision.settings, **O2_ROUNDING)
    clusters = clusters_of(collision.frame)
    trackless = await codec.encode(clusters, settings=collision.settings | {"compression": O2_ROUNDING})
    assert 8 * len(frame["compressed.bytes"]) / len(clusters["pad"]) < 24.2
    assert len(frame["compressed.bytes"]) < 0.7 * len(trackless)


async def test_the_order_of_rows_does_not_change_the_bytes(engine, collision):
    order = np.random.default_rng(0).permutation(len(collision.frame["clusters.pad"]))
    shuffled = {name: column[order] for name, column in collision.frame.items()}
    assert_same(*[await compressed(engine, frame, collision.settings) for frame in (shuffled, collision.frame)])


async def test_events_survive(checked_engine):
    events = simulate("pp", seed=6, events=5)
    frame = await compressed(checked_engine, events.frame, events.settings)
    result = await checked_engine.run(frame, events.settings | {"outputs": ["clusters"]})
    assert_same(clusters_of(result), as_stored(clusters_of(events.frame)))


async def test_a_continuous_frame(checked_engine):
    flow = simulate("pbpb", seed=9, multiplicity=60, time_bins=200_000, collisions=6)
    frame = await compressed(checked_engine, flow.frame, flow.settings, **O2_ROUNDING)
    result = await checked_engine.run(frame, flow.settings | {"outputs": ["clusters"]})
    assert_same(clusters_of(result), as_stored(clusters_of(flow.frame), **O2_ROUNDING))
    assert 8 * len(frame["compressed.bytes"]) / len(result["clusters.pad"]) < 24.2
    with pytest.raises(FrameError, match=r"do not fit these settings: clusters\.time"):
        await checked_engine.run(frame, {"detector": flow.settings["detector"]})


async def test_the_clusters_found_in_digits_come_back_exactly(engine):
    raw = simulate("pp", seed=7, table="digits")
    made = await engine.run(raw.frame, raw.settings | {"outputs": ["clusters", "compressed"]})
    found = clusters_of(made)
    result = await engine.run({"compressed.bytes": made["compressed.bytes"]}, raw.settings)
    order = np.lexsort([found[name] for name in reversed(SORTED_BY) if name in found])
    assert len(order) > 1000
    assert_same(clusters_of(result), {name: column[order] for name, column in found.items()})


async def test_the_bytes_may_come_in_any_type(engine, collision):
    frame = await compressed(engine, collision.frame, collision.settings)
    settings = collision.settings | {"outputs": ["clusters"]}
    wide = await engine.run({"compressed.bytes": frame["compressed.bytes"].astype(np.float64)}, settings)
    assert_same(clusters_of(wide), as_stored(clusters_of(collision.frame)))


async def test_decoded_clusters_must_fit_the_jobs_detector(checked_engine, collision):
    frame = await compressed(checked_engine, collision.frame, collision.settings)
    smaller = preset("alice-run3").model_dump() | {"sectors_per_side": 12}
    with pytest.raises(FrameError, match=r"do not fit these settings: clusters\.sector is 24 in row \d+"):
        await checked_engine.run(frame, {"detector": {"geometry": smaller, "bz": 0.5}})


async def test_points_cannot_be_compressed(engine):
    event = simulate("pp", table="points")
    with pytest.raises(SettingsError, match="cannot make compressed from points; leave it out of the outputs"):
        await compressed(engine, event.frame, event.settings)


def test_the_manuals_example_runs():
    page = Path(__file__).parents[3] / "docs" / "compression.md"
    (example,) = re.findall(r"```python\n(.*?)```", page.read_text(), re.S)
    printed = subprocess.run([sys.executable, "-c", example], check=True, capture_output=True, text=True).stdout
    assert re.fullmatch(r"2\d\.\d bits a cluster; [1-9]\d* tracks\n", printed)
