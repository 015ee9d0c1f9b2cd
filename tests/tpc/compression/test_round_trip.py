"""Whatever the clusters and their tracks, the decoder gives back the same set."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline.errors import FrameError
from driftline.kernels.kernel import kernels_under
from driftline.tpc.compression.container import OPTIONAL_COLUMNS
from driftline.tpc.compression.trails import MAX_FOLLOWERS
from tests.support.codec import ALICE, O2_ROUNDING, Codec, as_stored, assert_same, scattered
from tests.support.ptx_device import PtxDevice

SEEDS = st.integers(0, 2**32).map(np.random.default_rng)
ROUNDINGS = st.fixed_dictionaries({}, optional={"charge_bits": st.integers(1, 24), "width_bits": st.integers(1, 24)})


def tangled_tracks(rng, count):
    """They share clusters, repeat them, turn back, and jump between sectors and events."""
    return [rng.integers(0, count, rng.integers(0, 60)) for _ in range(count // 20)]


@given(SEEDS, st.integers(0, 3000), ROUNDINGS, st.sets(st.sampled_from(OPTIONAL_COLUMNS)))
async def test_any_clusters_on_any_tracks(codec, rng, count, rounding, left_out):
    clusters = {name: column for name, column in scattered(rng, count).items() if name not in left_out}
    stream = await codec.encode(clusters, tangled_tracks(rng, count), ALICE | {"compression": rounding})
    assert_same(await codec.decode(stream), as_stored(clusters, **rounding))


@given(SEEDS, st.integers(1, 1500))
async def test_clusters_that_tie_are_kept_and_ordered(codec, rng, count):
    clusters = {name: rng.choice(column, count) for name, column in scattered(rng, 2).items()}
    assert_same(await codec.decode(await codec.encode(clusters, tangled_tracks(rng, count))), as_stored(clusters))


@given(SEEDS, st.sampled_from([0.01, 0.5, 2000]), st.sampled_from([1, 100, 10_000]), st.sampled_from([0.01, 7]))
async def test_extreme_detectors(codec, rng, pad_width, n_pads, pitch):
    geometry = {
        "sectors_per_side": 120,
        "first_sector_angle": 0,
        "drift_length": 400,
        "drift_per_bin": 0.001,
        "row_x": (0.01 + 1.1 * pitch * np.arange(256)).tolist(),
        "n_pads": [n_pads] * 256,
        "pad_width": rng.choice([pad_width, 0.5], 256).tolist(),
    }
    clusters = scattered(rng, 400) | {
        "sector": np.full(400, 239),
        "row": rng.integers(0, 256, 400),
        "pad": rng.choice([-0.5, n_pads - 0.5, n_pads / 3], 400),
        "time": rng.uniform(-200_000, 500_000, 400),
    }
    settings = {"detector": {"geometry": geometry, "bz": 0}}
    stream = await codec.encode(clusters, tangled_tracks(rng, 400), settings)
    assert_same(await codec.decode(stream, settings), as_stored(clusters))


async def test_no_clusters(codec):
    clusters = scattered(np.random.default_rng(0), 0)
    assert_same(await codec.decode(await codec.encode(clusters)), as_stored(clusters))


async def test_a_track_longer_than_a_trail(codec):
    count = 3 * MAX_FOLLOWERS
    clusters = scattered(np.random.default_rng(1), count) | {"sector": np.zeros(count)}
    assert_same(await codec.decode(await codec.encode(clusters, [np.arange(count)])), as_stored(clusters))


async def test_a_stream_has_a_byte_for_each_cluster_however_alike_they_are(codec):
    clusters = {name: np.repeat(column, 20_000) for name, column in scattered(np.random.default_rng(2), 1).items()}
    stream = await codec.encode(clusters)
    assert len(stream) == 20_000
    assert_same(await codec.decode(stream), as_stored(clusters))


async def test_how_halves_are_rounded(codec):
    clusters = {
        "sector": [0] * 4,
        "row": [0, 1, 2, 3],
        "pad": np.array([0.5, 1.5, -0.5, -1.5]) / 64,
        "time": [0] * 4,
        "qmax": [0.49999997, 2.5, 17, 31],
        "qtot": [2**24, 2**23 + 1, 15, 1023],
    }
    exact = await codec.decode(await codec.encode(clusters))
    assert (exact["pad"] * 64).tolist() == [0, 2, 0, -2]
    assert (exact["qmax"].tolist(), exact["qtot"].tolist()) == ([0, 2, 17, 31], clusters["qtot"])
    short = await codec.decode(await codec.encode(clusters, settings=ALICE | {"compression": O2_ROUNDING}))
    assert (short["qmax"].tolist(), short["qtot"].tolist()) == ([0, 2, 18, 32], [2**24, 2**23, 15, 1024])


@pytest.mark.parametrize(
    ("name", "value"), [("qmax", 2**24 + 2), ("qtot", 1e12), ("sigma_pad", 513), ("sigma_time", 1e3), ("time", -6e5)]
)
async def test_a_value_beyond_the_format_is_refused_by_name(codec, name, value):
    clusters = scattered(np.random.default_rng(3), 500)
    clusters[name][321] = value
    with pytest.raises(
        FrameError, match=rf"clusters\.{name} is .* in row 321, but a compressed stream holds"
    ) as caught:
        await codec.encode(clusters)
    assert (caught.value.column, caught.value.row) == (f"clusters.{name}", 321)


@pytest.mark.ptx
@pytest.mark.parametrize("rounding", [{}, O2_ROUNDING])
async def test_ptx_writes_and_reads_the_same_bytes(codec, rounding):
    rng = np.random.default_rng(4)
    clusters = {name: np.concatenate([column, column[:50]]) for name, column in scattered(rng, 5000).items()}
    job = clusters, tangled_tracks(rng, 5000), ALICE | {"compression": rounding}
    stream = await codec.encode(*job)
    with closing(PtxDevice()) as device:
        np.testing.assert_array_equal(await Codec(device).encode(*job), stream)
        assert_same(await Codec(device).decode(stream), as_stored(clusters, **rounding))
    assert device.launched >= {kernel.name for kernel in kernels_under("driftline.tpc.compression")}
