"""Entropy coding, on the host. Zstandard serves as a Huffman coder: it is far quicker than the alternatives."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import zstandard
from numpy.typing import NDArray

from driftline.tpc.compression.faults import damaged

Bytes = NDArray[np.uint8]

WINDOW_BITS = 17  # of one whole block
# Residuals repeat only by chance, so the search for repeats is as feeble as it can be made.
PARAMETERS = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST, window_log=WINDOW_BITS, hash_log=6, chain_log=6, search_log=1, min_match=7
)


def squeeze(symbols: Bytes, cuts: Iterable[int] = ()) -> bytes:
    """One Zstandard frame, with a new code table from each cut on."""
    coder = zstandard.ZstdCompressor(compression_params=PARAMETERS).compressobj()
    pieces: list[bytes] = []
    for start, stop in pairwise(sorted({0, *cuts, len(symbols)})):
        pieces += coder.compress(symbols[start:stop].data), coder.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    return b"".join([*pieces, coder.flush()])


def expand(squeezed: Bytes, size: int) -> Bytes:
    """Takes no more memory than `size`, whatever the frame says of itself."""
    symbols = np.empty(size + 1, np.uint8)
    try:
        with zstandard.ZstdDecompressor(max_window_size=1 << WINDOW_BITS).stream_reader(squeezed.data) as reader:
            found = reader.readinto(symbols.data)
    except zstandard.ZstdError as error:
        raise damaged(f"a part of it cannot be decoded ({error})") from None
    if found != size:
        raise damaged("a part of it has not the size that its header states")
    return symbols[:size]
