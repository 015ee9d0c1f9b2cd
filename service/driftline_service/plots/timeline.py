"""Steps, kernels and copies on their streams."""

from collections import defaultdict
from typing import Any

from matplotlib.figure import Figure

from driftline.errors import InputError
from driftline_service.plots.figures import BLUE, GREEN, GREY, ORANGE, PURPLE, dress, new_figure

JOB_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, GREY)
CHARACTERS_ACROSS = 190


def timeline_figure(trace: dict[str, Any], name: str) -> Figure:
    """From the Trace Event Format, as `driftline.trace` writes it. Each job has a colour."""
    events = trace["traceEvents"]
    titles = {(event["pid"], event.get("tid")): event["args"]["name"] for event in events if event["ph"] == "M"}
    spans = sorted((event for event in events if event["ph"] == "X"), key=lambda span: span["ts"])
    if not spans:
        raise InputError(f"{name} holds no jobs")
    origin = spans[0]["ts"]
    total_ms = max(span["ts"] + span["dur"] - origin for span in spans) / 1000
    jobs = {job: number for number, job in enumerate(dict.fromkeys(span["args"]["job"] for span in spans))}
    streams = defaultdict(list)
    for span in spans:
        streams[span["pid"], span["args"]["lane"], span["tid"]].append(span)

    figure = new_figure(14, 1.4 + 0.45 * len(streams), f"{name}: {len(jobs)} job{'s' * (len(jobs) > 1)}")
    axes, labels = figure.subplots(), []
    for row, ((pid, _, tid), its) in enumerate(sorted(streams.items())):
        bars = [((span["ts"] - origin) / 1000, span["dur"] / 1000) for span in its]
        colours = [JOB_COLOURS[jobs[span["args"]["job"]] % len(JOB_COLOURS)] for span in its]
        fills = [colour + ("66", "aa")[place % 2] for place, colour in enumerate(colours)]
        axes.broken_barh(bars, (row - 0.36, 0.72), facecolors=fills, edgecolors=colours, linewidth=0.3)
        labels.append(titles[pid, tid])
        for span, (start, ms) in zip(its, bars, strict=True):
            if ms * CHARACTERS_ACROSS > (len(span["name"]) + 1) * total_ms:
                axes.text(start + ms / 2, row, span["name"], ha="center", va="center", fontsize=8, parse_math=False)
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.margins(x=0.005)
    dress(axes, xlabel="ms", ylim=(len(labels) - 0.5, -0.5))
    return figure
