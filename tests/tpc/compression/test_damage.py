"""A stream that is damaged or forged is refused, or decodes to sound clusters; no index goes astray."""

import struct
import tracemalloc
import zlib

import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.errors import FrameError
from driftline.tpc import CHAIN
from driftline.tpc.checks import check_frame
from driftline.tpc.compression.container import FIRST_PART, PREAMBLE, seal, unseal
from driftline.tpc.compression.entropy import expand, squeeze
from driftline.tpc.compression.symbols import ESCAPE_BYTES
from driftline.tpc.compression.trails import MAX_FOLLOWERS
from driftline.tpc.simulation import simulate
from tests.support.codec import ALICE, clusters_of, tracks_of

SETTINGS = CHAIN.parse_settings(ALICE)


@pytest.fixture(scope="module")
async def stream(engine, codec):
    event = simulate("pp", seed=5)
    clusters = clusters_of(event.frame)
    clusters["event"] = clusters["sector"] // 18
    return await codec.encode(clusters, tracks_of(await engine.run(event.frame, event.settings)))


def resealed(stream):
    body = stream[:-4].tobytes()
    return np.frombuffer(body + struct.pack("<I", zlib.crc32(body)), np.uint8)


def opened(stream):
    header, parts = unseal(stream)
    return header, list(map(expand, parts, header.part_sizes()))


def refused_at_once(stream, message):
    with pytest.raises(FrameError, match=message) as caught:
        CHAIN.check_frame({"compressed.bytes": stream}, SETTINGS)
    assert caught.value.column == "compressed.bytes"


async def assert_refused_or_sound(codec, forged):
    try:
        clusters = await codec.decode(forged)
    except FrameError as error:
        column = error.column
    else:
        check_frame("clusters", clusters, SETTINGS)
        assert len(clusters["pad"]) <= len(forged)
        return
    assert column == "compressed.bytes"


@given(st.data())
def test_a_changed_bit_is_noticed(stream, data):
    changed = stream.copy()
    changed[data.draw(st.integers(0, len(stream) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    refused_at_once(changed, "is damaged|is no stream|has format version")


@given(st.data())
def test_a_cut_is_noticed(stream, data):
    refused_at_once(stream[: data.draw(st.integers(0, len(stream) - 1))], "cut short|but was written with")


def test_other_things_are_told_apart(stream):
    refused_at_once(np.frombuffer(b"PK\x03\x04" * 100, np.uint8), "is no stream of compressed clusters")
    refused_at_once(np.concatenate([stream, stream]), "but was written with")
    refused_at_once(stream.astype(np.int64) + 256, "must lie in 0 to 255")
    later = stream.copy()
    later[4] = 2
    refused_at_once(resealed(later), "has format version 2, but this release reads version 1")


@pytest.mark.parametrize("count", ["n_heads", "n_followers", "head_escapes", "follower_escapes"])
def test_an_absurd_count_is_refused_before_decoding(stream, count):
    header, parts = unseal(stream)
    honest = seal(header, parts)
    at = FIRST_PART - 5 * 8 - 4 * (len(header) - header._fields.index(count))
    assert struct.unpack_from("<I", honest, at) == (getattr(header, count),)
    forged = honest.copy()
    struct.pack_into("<I", forged, at, 100_000_000)
    refused_at_once(resealed(forged), "its header gives 1000[0-9]{5} as the number of")


def test_a_part_that_expands_without_end_takes_no_memory():
    bomb = np.frombuffer(squeeze(np.zeros(50_000_000, np.uint8)), np.uint8)
    wide = np.frombuffer(zstandard.compress(bytes(50_000_000)), np.uint8)
    tracemalloc.start()
    try:
        for part, message in (bomb, "has not the size"), (wide, "cannot be decoded"):
            with pytest.raises(FrameError, match=message):
                expand(part, 1000)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("lengths", [(-500, 500), (1 << 30, -(1 << 30)), (MAX_FOLLOWERS, -MAX_FOLLOWERS), (1, 0)])
async def test_forged_track_lengths(codec, stream, lengths):
    """All but the last keep the sum. The lengths are the last of the heads' escapes."""
    header, parts = opened(stream)
    escapes = parts[2].reshape(ESCAPE_BYTES, -1).T.copy().view("<i4")
    escapes[-2:, 0] += lengths
    parts[2] = escapes.view(np.uint8).T.ravel()
    with pytest.raises(FrameError, match=r"is damaged: (it decodes to values|its tracks' lengths)"):
        await codec.decode(seal(header, list(map(squeeze, parts))))


@settings(max_examples=150)
@given(st.data())
async def test_forged_headers_and_stored_bytes(codec, stream, data):
    forged = stream.copy()
    places = st.integers(PREAMBLE.size, FIRST_PART) | st.integers(FIRST_PART, len(stream) - 1)
    for place in data.draw(st.lists(places, min_size=1, max_size=3)):
        forged[place] = data.draw(st.integers(0, 255))
    await assert_refused_or_sound(codec, resealed(forged))


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.integers(0, 4), st.sampled_from([1, 10, 1000, 100_000]), st.booleans())
async def test_forged_symbols(codec, stream, seed, part, changes, is_shuffled):
    """Swapping symbols keeps the number of escapes, so such a forgery reaches the track model."""
    (header, parts), rng = opened(stream), np.random.default_rng(seed)
    places = rng.permutation(len(parts[part]) // rng.integers(1, 7))[:changes]
    parts[part][places] = parts[part][np.roll(places, 1)] if is_shuffled else rng.integers(0, 256, len(places))
    await assert_refused_or_sound(codec, seal(header, list(map(squeeze, parts))))
