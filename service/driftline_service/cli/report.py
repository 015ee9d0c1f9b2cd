"""What the commands print."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from driftline import Timing
from driftline.frames import convert


def row_counts(columns: Mapping[str, NDArray[Any]]) -> str:
    """Such as "12 tracks, 1,530 hits"."""
    return ", ".join(f"{count:,} {table}" for table, count in convert.row_counts(columns).items())


def timing_table(timing: Timing) -> str:
    """A line for each step, and beneath it one for each of its kernels."""

    def share(ms: float) -> str:
        return f"{ms / timing.total_ms:.0%}" if timing.total_ms else ""

    rows = [
        ("step", "device", "calls", "items", "ms", "share"),
        ("queue", "", "", "", f"{timing.queue_ms:.2f}", share(timing.queue_ms)),
    ]
    for step in timing.steps:
        rows.append((step.name, step.device, "", "", f"{step.ms:.2f}", share(step.ms)))
        for kernel in step.kernels:
            rows.append((f"  {kernel.name}", "", f"{kernel.calls}", f"{kernel.items:,}", f"{kernel.ms:.2f}", ""))
    rows.append(("total", "", "", "", f"{timing.total_ms:.2f}", ""))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(f"{{:{align}{width}}}" for align, width in zip("<<>>>>", widths, strict=True))
    return "\n".join(layout.format(*row).rstrip() for row in rows)
