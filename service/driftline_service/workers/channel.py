"""Lines of JSON, and file descriptors, over one end of a Unix socket pair."""

import asyncio
import os
import socket
from collections import deque
from collections.abc import Callable

from pydantic import BaseModel

_READ_BYTES = 1 << 16
_READ_DESCRIPTORS = 16


class Channel:
    """asyncio's transports cannot carry descriptors, so this drives the socket itself. It never blocks."""

    def __init__(self, end: socket.socket, on_line: Callable[[bytes], None]) -> None:
        self.closed = asyncio.Event()
        self._socket = end
        self._on_line = on_line
        self._loop = asyncio.get_running_loop()
        self._partial_line = b""
        self._descriptors: deque[int] = deque()
        self._outbox: deque[tuple[bytes, list[int]]] = deque()
        end.setblocking(False)
        self._loop.add_reader(end.fileno(), self._read)

    def send(self, message: BaseModel, descriptor: int | None = None) -> None:
        """Queue a message, in order. Once the channel is closed, messages are dropped: watch `closed`."""
        if self.closed.is_set():
            return
        # A copy of the descriptor, since its owner may close it while the message waits.
        descriptors = [] if descriptor is None else [os.dup(descriptor)]
        self._outbox.append((message.model_dump_json(exclude_computed_fields=True).encode() + b"\n", descriptors))
        if len(self._outbox) == 1:
            self._write()
            if self._outbox:
                self._loop.add_writer(self._socket.fileno(), self._resume_writing)

    def take_descriptor(self) -> int:
        """The descriptor that came with the message being handled. The caller now owns it."""
        return self._descriptors.popleft()

    def close(self) -> None:
        if self.closed.is_set():
            return
        self.closed.set()
        self._loop.remove_reader(self._socket.fileno())
        self._loop.remove_writer(self._socket.fileno())
        self._socket.close()
        while self._outbox:
            self._descriptors.extend(self._outbox.pop()[1])
        while self._descriptors:
            os.close(self._descriptors.pop())

    def _read(self) -> None:
        try:
            data, descriptors, _, _ = socket.recv_fds(self._socket, _READ_BYTES, _READ_DESCRIPTORS)
        except BlockingIOError:
            return
        except OSError:
            data, descriptors = b"", []
        if not data:
            self.close()
            return
        self._descriptors.extend(descriptors)
        *lines, self._partial_line = (self._partial_line + data).split(b"\n")
        try:
            for line in lines:
                self._on_line(line)
        except BaseException:
            self.close()  # A message that is lost would leave its caller waiting for ever.
            raise

    def _write(self) -> None:
        while self._outbox:
            data, descriptors = self._outbox[0]
            try:
                sent = socket.send_fds(self._socket, [data], descriptors) if descriptors else self._socket.send(data)
            except BlockingIOError:
                return
            except OSError:
                self.close()
                return
            for descriptor in descriptors:
                os.close(descriptor)
            if sent < len(data):
                self._outbox[0] = (data[sent:], [])
            else:
                self._outbox.popleft()

    def _resume_writing(self) -> None:
        self._write()
        if not self._outbox and not self.closed.is_set():
            self._loop.remove_writer(self._socket.fileno())
