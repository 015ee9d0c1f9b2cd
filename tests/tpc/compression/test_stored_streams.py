"""Streams that were written once stay readable. If this fails, the format has changed and needs a new version.

Each holds two simulated pp events, a track that turns back, and scattered clusters with values of every size. The
digests are those of the clusters that went in, rounded and sorted.
"""

import hashlib
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
DIGESTS = {
    "version1-exact.bin": "93f6a4e58e11298157757e931685a953577c8a744c261045a08e56489ccf2986",
    "version1-rounded.bin": "d53731177f3c7005c28f96babd67aaa8040feffe69ae0641f3f40bb2dd8438f3",
}


@pytest.mark.parametrize("name", DIGESTS)
async def test_a_stored_stream_decodes_as_it_did(codec, name):
    clusters = await codec.decode(np.fromfile(HERE / "streams" / name, np.uint8))
    content = b"".join(column.encode() + clusters[column].tobytes() for column in sorted(clusters))
    assert hashlib.sha256(content).hexdigest() == DIGESTS[name]
