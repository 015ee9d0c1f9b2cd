"""uvicorn's HTTP/1.1 protocol, less two copies of every request body, watching for clients that stall or leave."""

import asyncio
from collections.abc import Callable
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

ON_CLOSE = "on_close"
"""In a request's `state`: the set of functions that are called when its connection closes."""
MAX_HEAD_BYTES = 1 << 20


class LeanHttpProtocol(HttpToolsProtocol):
    def __init__(self, *, patience_seconds: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._on_close: set[Callable[[], None]] = set()
        self.app_state = {**self.app_state, ON_CLOSE: self._on_close}
        self._patience_seconds = patience_seconds
        self._has_advanced = False
        self._unsent_bytes = 0
        self._head_bytes: int | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._inspection = self.loop.call_later(self._patience_seconds, self._inspect)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._inspection.cancel()
        for notify in self._on_close:
            notify()

    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response("The request's headers are too long.")

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        """uvicorn appends each chunk to a bytearray, and hands the application `bytes()` of that.

        Appending to `b""` and taking `bytes()` of bytes both give the same object back, so a chunk that finds nothing
        waiting, as nearly all do, goes through uncopied.
        """
        waiting = self.cycle.body
        if not waiting:
            self.cycle.body = cast(bytearray, b"")
        elif not isinstance(waiting, bytearray):
            self.cycle.body = bytearray(waiting)  # Appending many small chunks to bytes would take quadratic time.
        super().on_body(body)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if not self.pipeline:
            self.flow.resume_reading()  # A large last chunk has paused it, which would hide the client's leaving.

    def on_response_complete(self) -> None:
        self._has_advanced = True
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._has_advanced = True
        super().resume_writing()

    def _inspect(self) -> None:
        """Drop a client that for a whole period has not read its answer, or has not finished a request's headers."""
        unsent = self.transport.get_write_buffer_size()
        is_stalled = unsent == self._unsent_bytes if unsent else self.cycle is None or self.cycle.response_complete
        if is_stalled and not self._has_advanced:
            self.transport.abort()
        else:
            self._has_advanced, self._unsent_bytes = False, unsent
            self._inspection = self.loop.call_later(self._patience_seconds, self._inspect)
