"""A body that came with a `Content-Encoding`."""

import asyncio
from collections.abc import Callable

from zlib_ng import zlib_ng

from driftline_service.problems import refusal
from driftline_service.workers.buffers import SharedBuffer

WINDOW_BITS = {"gzip": 16 + zlib_ng.MAX_WBITS, "deflate": zlib_ng.MAX_WBITS}
_PACKED_BYTES = 1 << 20
_INFLATED_BYTES = 4 << 20


async def inflate(
    packed: memoryview, encoding: str, buffer: SharedBuffer, start: int, grow_to: Callable[[int], None]
) -> int:
    """Write it into the buffer from `start`, and return its end. It goes in pieces, so `grow_to` can refuse in time."""
    stream, stop = zlib_ng.decompressobj(WINDOW_BITS[encoding]), start
    while not stream.eof:
        data: bytes | memoryview = stream.unconsumed_tail
        if not data:
            data, packed = packed[:_PACKED_BYTES], packed[_PACKED_BYTES:]
        try:
            piece = await asyncio.to_thread(stream.decompress, data, _INFLATED_BYTES)
        except zlib_ng.error as error:  # type: ignore[misc]  # its stub declares the class as an instance
            raise refusal(400, f"the body is not valid {encoding}: {error}") from None
        if not (data or piece or stream.eof):
            raise refusal(400, f"the body ends before its {encoding} stream does")
        grow_to(stop + len(piece))
        buffer.view(stop, stop + len(piece))[:] = piece
        stop += len(piece)
    if packed or stream.unused_data:
        raise refusal(400, f"the body goes on after its {encoding} stream")
    return stop
