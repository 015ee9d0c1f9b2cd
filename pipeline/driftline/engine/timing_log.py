"""Timing across jobs."""

from collections import defaultdict, deque
from itertools import islice
from typing import Any

import numpy as np

from driftline.engine.timing import COPY, HOST, KERNEL, Timing
from driftline.engine.trace import trace

WINDOW = 1000
TRACED_JOBS = 100
PERCENTILES = (50, 90, 99, 100)
LISTS = {KERNEL: "kernels", COPY: "copies", HOST: "host_calls"}


class _Series:
    """The time that each job gave to one thing."""

    __slots__ = ("calls", "jobs", "last_job", "nbytes", "ns", "recent")

    def __init__(self) -> None:
        self.jobs = self.calls = self.nbytes = self.last_job = self.ns = 0
        self.recent: deque[int] = deque(maxlen=WINDOW)

    def add(self, job: int, ns: int, nbytes: int = 0) -> None:
        self.calls += 1
        self.nbytes += nbytes
        self.ns += ns
        if job == self.last_job:
            self.recent[-1] += ns
        else:
            self.jobs, self.last_job = self.jobs + 1, job
            self.recent.append(ns)

    def summary(self) -> dict[str, Any]:
        values = (1e-6 * np.percentile(self.recent or [0], PERCENTILES)).tolist()
        about = {"jobs": self.jobs, "calls": self.calls, "ms": 1e-6 * self.ns}
        about |= dict(zip(("p50_ms", "p90_ms", "p99_ms", "max_ms"), values, strict=True))
        if self.nbytes and self.ns:
            about |= {"bytes": self.nbytes, "gb_per_s": self.nbytes / self.ns}
        return about


class _StepSeries(_Series):
    __slots__ = ("parts",)

    def __init__(self) -> None:
        super().__init__()
        self.parts: dict[str, defaultdict[str, _Series]] = {kind: defaultdict(_Series) for kind in LISTS}

    def summary(self) -> dict[str, Any]:
        parts = {
            LISTS[kind]: [{"name": name, **series.summary()} for name, series in named.items()]
            for kind, named in self.parts.items()
        }
        return super().summary() | parts


class TimingLog:
    """Totals over all the jobs added, percentiles over the last 1000, and a trace of the last 100."""

    def __init__(self) -> None:
        self._total, self._queue = _Series(), _Series()
        self._steps: defaultdict[tuple[str, str], _StepSeries] = defaultdict(_StepSeries)
        self._recent: deque[tuple[str, Timing]] = deque(maxlen=TRACED_JOBS)

    def add(self, timing: Timing, job: str | None = None) -> None:
        number = self._total.jobs + 1
        self._total.add(number, round(1e6 * timing.total_ms))
        self._queue.add(number, round(1e6 * timing.queue_ms))
        self._recent.append((job or f"run {number}", timing))
        for step in timing.steps:
            series = self._steps[step.name, step.device]
            series.add(number, round(1e6 * step.ms))
            for kind, name, _, _, nbytes, start, end, _ in step.spans:
                series.parts[kind][name].add(number, end - start, nbytes)

    def summary(self) -> dict[str, Any]:
        steps = [{"name": name, "device": device, **series.summary()} for (name, device), series in self._steps.items()]
        return {"total": self._total.summary(), "queue": self._queue.summary(), "steps": steps}

    def trace(self, jobs: int = TRACED_JOBS) -> dict[str, Any]:
        """The last jobs to end, for ui.perfetto.dev."""
        return trace(islice(self._recent, max(0, len(self._recent) - jobs), None))
