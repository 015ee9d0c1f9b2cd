"""Jobs' timings in the Trace Event Format, which ui.perfetto.dev opens."""

from collections.abc import Iterable, Iterator
from typing import Any

from driftline.engine.timing import Timing

TRACKS = {"step": "steps", "kernel": "kernels", "copy": "copies", "host": "host calls"}


def _spans(timing: Timing) -> Iterator[tuple[str, str, str, int, int]]:
    ends = [step.start_ms for step in timing.steps[1:]] + [timing.total_ms]
    for step, end_ms in zip(timing.steps, ends, strict=False):
        yield "step", step.name, step.device, round(1e6 * step.start_ms), round(1e6 * end_ms)
        for kind, name, device, _, _, start, end, _ in step.spans:
            yield kind, name, device, start, end


def trace(jobs: Iterable[tuple[str, Timing]]) -> dict[str, Any]:
    """From named jobs. A process is an engine's device, a thread one kind of work on a lane, and times are Unix µs."""
    events: list[dict[str, Any]] = []
    processes: dict[str, int] = {}
    threads: dict[tuple[int, int, str, str], int] = {}
    for number, (job, timing) in enumerate(jobs):
        if (pid := processes.get(timing.device)) is None:
            pid = processes[timing.device] = len(processes) + 1
            events.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": timing.device}})
        origin = round(1e6 * timing.submitted)
        queue = {"cat": "queue", "name": "queue", "id": number, "pid": pid, "args": {"job": job}}
        events += {**queue, "ph": "b", "ts": origin}, {**queue, "ph": "e", "ts": origin + round(1e3 * timing.queue_ms)}
        for kind, name, device, start_ns, end_ns in _spans(timing):
            if (tid := threads.get(key := (pid, timing.lane, device, kind))) is None:
                tid = threads[key] = len(threads) + 1001
                title = f"lane {timing.lane}, {device}: {TRACKS[kind]}"
                events.append({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": title}})
            start, end = start_ns // 1000, end_ns // 1000
            where = {"pid": pid, "tid": tid, "args": {"job": job, "lane": timing.lane, "device": device}}
            events.append({"ph": "X", "cat": kind, "name": name, "ts": origin + start, "dur": end - start, **where})
    return {"traceEvents": events, "displayTimeUnit": "ms"}
