"""The sweep that merges clouds, against a comparison of all pairs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline.tpc.simulation.overlap import merge_overlaps
from driftline.tpc.simulation.records import Clouds


@given(count=st.integers(0, 60), seed=st.integers(0, 2**32))
def test_clouds_merge_when_a_chain_of_touching_pairs_joins_them(count, seed):
    rng = np.random.default_rng(seed)
    sector, row, event = rng.integers(2, size=(3, count))
    y, drift = rng.uniform(0, 4, (2, count))
    width_y, width_z, electrons = rng.uniform(0.2, 0.8, (3, count))
    merged, group = merge_overlaps(Clouds(sector, row, y, drift, width_y, width_z, electrons, event))

    def apart(centre, width):
        return np.subtract.outer(centre, centre) / np.add.outer(width, width)

    joined = np.equal.outer(sector, sector) & np.equal.outer(row, row) & np.equal.outer(event, event)
    joined &= np.hypot(apart(y, width_y), apart(drift, width_z)) < 1
    assert np.array_equal(np.equal.outer(group, group), np.linalg.matrix_power(joined, 64))
    assert np.array_equal(merged.row[group], row)
    assert merged.electrons @ merged.y == pytest.approx(electrons @ y)
    assert merged.electrons @ (merged.drift**2 + merged.width_z**2) == pytest.approx(
        electrons @ (drift**2 + width_z**2)
    )
