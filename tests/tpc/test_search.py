"""The look-up of the nearest hit, against NumPy."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline import I32, LANES, absent, kernel
from driftline.devices.cpu import CpuDevice
from driftline.tpc.hits.grid import Grid, Hits
from driftline.tpc.hits.search import MAX_RANGE, NO_HIT, hits_near, nearest_hit
from tests.support.bench import Bench

GATE, REACH = 4.0, 2.0


@kernel
def look_at_the_origin(item: int, hits: Hits, found: I32) -> None:
    start, stop = hits_near(hits, 0, 0.0, REACH)
    found[0], found[1], found[2] = start, stop, nearest_hit(hits, start, stop, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0, GATE)


@pytest.fixture(scope="module")
def bench():
    with closing(CpuDevice(1, check_bounds=True)) as device:
        yield Bench(device)


@given(count=st.integers(0, 40) | st.integers(250, 700), spread=st.sampled_from([0.5, 5]), seed=st.integers(0, 2**32))
async def test_the_nearest_hit_in_a_window_wins_and_the_first_of_equals(bench, count, spread, seed):
    # In steps of 1/8, chi² is exact and often ties. The room behind the hits holds perfect ones, which must not count.
    position = np.round(8 * np.random.default_rng(seed).normal(0, spread, (count, 2))) / 8
    position = position[np.argsort(position[:, 1], kind="stable")]
    run = bench.start(look_at_the_origin)
    hits = Hits(*[absent(np.float32)] * len(Hits._fields))._replace(
        position=run.upload(np.append(position, np.zeros(2 * LANES)), np.float32),
        grid=Grid(run.upload([0, count], np.int32), 1, 0.0, 1.0),
    )
    run.launch(look_at_the_origin, 1, hits, found := run.empty(3, np.int32))
    ((start, stop, hit),) = await run.download(found)
    chi2 = (position**2).sum(axis=1)
    assert stop - start <= MAX_RANGE
    if stop - start < MAX_RANGE:
        assert np.sum(chi2[start:stop] < GATE) == np.sum(chi2 < GATE)
    assert hit == (start + chi2[start:stop].argmin() if (chi2[start:stop] < GATE).any() else NO_HIT)
