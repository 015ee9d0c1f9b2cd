"""Reading a request's body within the server's limits of size, memory and time."""

import asyncio
from collections.abc import Callable

from fastapi import Request
from starlette.requests import ClientDisconnect

from driftline_service.api.state import service_of
from driftline_service.problems import ServiceError, refusal
from driftline_service.workers.buffers import SharedBuffer

MIN_BYTES_PER_SECOND = 64 << 10


class Body:
    """Making one refuses a stated length over `max_bytes`. Then `service.admit(body.declared_bytes)` gives a buffer."""

    def __init__(self, request: Request, max_bytes: int, too_large: Callable[[], ServiceError]) -> None:
        self._request, self._max_bytes, self._too_large = request, max_bytes, too_large
        self.declared_bytes = int(request.headers.get("content-length", 0))
        if self.declared_bytes > max_bytes:
            raise too_large()

    async def stream(self, buffer: SharedBuffer, consume: Callable[[bytes], None]) -> None:
        """Hand on each chunk as it comes. A body of unstated length takes from the memory budget as it grows."""
        service, receive, clock = service_of(self._request), self._request.receive, asyncio.get_running_loop().time
        patience, start, received = service.limits.client_seconds, clock(), 0
        try:
            async with asyncio.timeout(patience) as limit:
                while (message := await receive())["type"] == "http.request":
                    received += len(message["body"])
                    if received > self.declared_bytes:
                        if received > self._max_bytes:
                            raise self._too_large()
                        service.enlarge(buffer, received)
                    consume(message["body"])
                    if not message["more_body"]:
                        return
                    limit.reschedule(patience + min(clock(), start + received / MIN_BYTES_PER_SECOND))
        except TimeoutError:
            rate = f"{MIN_BYTES_PER_SECOND >> 10} KiB/s"
            raise refusal(
                408, f"the upload stalled for {patience} s, or was slower than {rate}; send it again"
            ) from None
        raise ClientDisconnect

    async def read_into(self, buffer: SharedBuffer, start: int = 0) -> memoryview:
        """The whole body, in the buffer from `start` on."""
        stop = start

        def append(chunk: bytes) -> None:
            nonlocal stop
            buffer.view(stop, stop + len(chunk))[:] = chunk
            stop += len(chunk)

        await self.stream(buffer, append)
        return buffer.view(start, stop)
