"""A model's counts and times, as Triton reports them."""

from time import time
from typing import Any

from driftline_service.workers.submission import Outcome

_COMPUTING = ("compute_input", "compute_infer", "compute_output")


class Statistics:
    def __init__(self) -> None:
        self._successes = self._failures = 0
        self._last_time = 0.0
        self._ms = dict.fromkeys(("success", "fail", "queue", *_COMPUTING), 0.0)

    def note_success(self, seconds: float, outcome: Outcome) -> None:
        timing, ms = outcome.timing, self._ms
        upload, output = timing.steps[0].ms, timing.steps[-1].ms
        self._successes, self._last_time = self._successes + 1, time()
        ms["success"] += 1000 * seconds
        ms["queue"] += outcome.waited_ms + timing.queue_ms
        ms["compute_input"] += upload
        ms["compute_infer"] += timing.total_ms - timing.queue_ms - upload - output
        ms["compute_output"] += output

    def note_failure(self, seconds: float) -> None:
        self._failures, self._last_time = self._failures + 1, time()
        self._ms["fail"] += 1000 * seconds

    def describe(self) -> dict[str, Any]:
        durations = {
            name: {"count": self._failures if name == "fail" else self._successes, "ns": round(1e6 * ms)}
            for name, ms in self._ms.items()
        }
        batch = {"batch_size": 1} | {name: durations[name] for name in _COMPUTING}
        return {
            "last_inference": int(1000 * self._last_time),
            "inference_count": self._successes,
            "execution_count": self._successes,
            "inference_stats": durations | {name: {"count": 0, "ns": 0} for name in ("cache_hit", "cache_miss")},
            "response_stats": {},
            "batch_stats": [batch] if self._successes else [],
            "memory_usage": [],
        }
