"""Times of a GPU stream's operations, from events that are read only once the stream has been waited for anyway."""

from time import perf_counter_ns
from typing import Any

from driftline.devices.stream import Operation


class CudaClock:
    """A batch's first event is recorded on an idle stream, so the host's time then is its time."""

    def __init__(self, runtime: Any, stream: int) -> None:
        self._runtime, self._stream = runtime, stream
        self._events: list[int] = []
        self._used = 0
        self._origin = 0
        self.pending: list[tuple[Operation, int, int]] = []
        """Operations, with their first and last ticks."""

    def tick(self) -> int:
        if self._used == len(self._events):
            self._events.append(self._runtime.eventCreateWithFlags(self._runtime.eventDefault))
        if self._used == 0:
            self._origin = perf_counter_ns()
        self._runtime.eventRecord(self._events[self._used], self._stream)
        self._used += 1
        return self._used - 1

    def read(self) -> None:
        """Give the operations their times. The stream must be idle."""
        elapsed, events = self._runtime.eventElapsedTime, self._events
        times = [self._origin + round(1e6 * elapsed(events[0], event)) for event in events[: self._used]]
        for operation, first, last in self.pending:
            operation.started, operation.ended = times[first], times[last]
        self.pending.clear()
        self._used = 0

    def close(self) -> None:
        for event in self._events:
            self._runtime.eventDestroy(event)
