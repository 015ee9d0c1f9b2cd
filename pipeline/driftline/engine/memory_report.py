"""Memory statistics: what the lanes hold, and what the largest job so far needed it for."""

from collections.abc import Sequence
from typing import Any

from driftline.engine.lifetimes import named_values
from driftline.engine.scheduler import Lane
from driftline.kernels.array import Array


class MemoryReport:
    def __init__(self) -> None:
        self._peak = 0
        self._steps: list[dict[str, Any]] = []

    def consider(self, made: Sequence[tuple[str, Any]], peaks: Sequence[int]) -> None:
        """Keep a job's figures if it sets a record; any other job costs one comparison."""
        if max(peaks) > self._peak:
            self._peak = max(peaks)
            self._steps = [
                {"name": step, "peak_bytes": peak, "buffers": _buffers(table)}
                for (step, table), peak in zip(made, peaks, strict=False)
            ]

    def describe(self, lanes: Sequence[Lane]) -> dict[str, Any]:
        arenas = [
            {"lane": lane.number, "device": device.name, "reserved_bytes": arena.capacity}
            | {"touched_bytes": arena.nbytes, "used_bytes": arena.in_use}
            for lane in lanes
            for device, _, arena in lane.places
        ]
        return {"arenas": arenas, "largest_job": {"peak_bytes": self._peak, "steps": self._steps}}


def _buffers(table: Any) -> dict[str, int]:
    values = named_values(table, type(table).__name__)
    return {path: value.nbytes for path, value in values if isinstance(value, Array) and value.present}
