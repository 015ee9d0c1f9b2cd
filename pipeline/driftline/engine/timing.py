"""Where a job's time and memory went."""

from collections.abc import Sequence

from pydantic import BaseModel, computed_field

KERNEL, COPY, HOST = "kernel", "copy", "host"

Span = tuple[str, str, str, int, int, int, int, int]
"""One operation: kind (`kernel`, `copy` or `host`), name, device, items, bytes, and start, end and CPU time in ns."""


class OperationTiming(BaseModel, frozen=True):
    """All launches of one kernel, or all copies of one kind, within one step."""

    name: str
    calls: int
    items: int
    ms: float
    """On the device that did the work."""
    cpu_ms: float
    """The sum over the host's threads."""
    bytes: int
    """What was copied, or the size of a kernel's arrays."""
    gb_per_s: float


class StepTiming(BaseModel, frozen=True):
    """The totals are worked out from `spans` when they are asked for, which for most jobs is never."""

    name: str
    device: str
    ms: float
    """Wall time: the step's Python, its work on the device, and the waits between."""
    peak_bytes: int = 0
    start_ms: float = 0.0
    """When its stream got to it. This and the spans count from the job's submission."""
    spans: list[Span] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cpu_ms(self) -> float:
        """That of its kernels, copies and host calls."""
        return 1e-6 * sum(span[-1] for span in self.spans)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def kernels(self) -> list[OperationTiming]:
        return self._totals(KERNEL)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def copies(self) -> list[OperationTiming]:
        return self._totals(COPY)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def host_calls(self) -> list[OperationTiming]:
        return self._totals(HOST)

    def _totals(self, wanted: str) -> list[OperationTiming]:
        rows: dict[str, list[tuple[int, ...]]] = {}
        for kind, name, _, items, nbytes, start, end, cpu in self.spans:
            if kind == wanted:
                rows.setdefault(name, []).append((1, items, nbytes, end - start, cpu))
        totals = []
        for name, its_rows in rows.items():
            calls, items, nbytes, ns, cpu = map(sum, zip(*its_rows, strict=True))
            rate = nbytes / ns if ns else 0.0
            totals.append(
                OperationTiming(
                    name=name, calls=calls, items=items, ms=1e-6 * ns, cpu_ms=1e-6 * cpu, bytes=nbytes, gb_per_s=rate
                )
            )
        return totals


class Timing(BaseModel, frozen=True):
    """`queue_ms` and the steps, which begin with `upload` and end with `output`, add up to `total_ms`."""

    total_ms: float
    queue_ms: float
    steps: list[StepTiming]
    submitted: float = 0.0
    """Unix time, in seconds."""
    device: str = "cpu"
    lane: int = 0


def summed(timings: Sequence[Timing]) -> Timing:
    """Of several frames, step by step. The spans count from the first one's submission."""
    first = timings[0]
    if len(timings) == 1:
        return first
    steps: dict[tuple[str, str], list[StepTiming]] = {}
    spans: dict[tuple[str, str], list[Span]] = {}
    for timing in timings:
        later = round(1e9 * (timing.submitted - first.submitted))
        for step in timing.steps:
            steps.setdefault(key := (step.name, step.device), []).append(step)
            moved = ((*span[:5], span[5] + later, span[6] + later, span[7]) for span in step.spans)
            spans.setdefault(key, []).extend(moved)
    sums = {name: sum(getattr(timing, name) for timing in timings) for name in ("total_ms", "queue_ms")}
    return first.model_copy(update=sums | {"steps": [_summed_step(steps[key], spans[key]) for key in steps]})


def _summed_step(same: Sequence[StepTiming], spans: list[Span]) -> StepTiming:
    ms, peak_bytes = sum(step.ms for step in same), max(step.peak_bytes for step in same)
    return same[0].model_copy(update={"ms": ms, "peak_bytes": peak_bytes, "spans": spans})
