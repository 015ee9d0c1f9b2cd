"""A report as tables for a terminal."""

import math
from collections.abc import Sequence

from driftline.tpc.quality.reports import Bin, Report
from driftline.tpc.quality.scores import Quality
from driftline.tpc.quality.statistics import Spread
from driftline.tpc.quality.vertices import MIN_TRACKS, VertexQuality

_HEADS = ("findable", "efficiency", "hits found", "pT res.", "dE/dx res.", "tracks", "fakes", "clones")
_UNITS = {"x": "cm", "y": "cm", "z": "cm", "q_over_pt": "c/GeV", "t0": "bins"}


def report_text(report: Report) -> str:
    """Empty bins are left out, and a dash stands for what cannot be measured."""
    scores = [("", *_HEADS), _scores("all", report.overall)]
    for title, bins in (("pT in GeV/c", report.by_pt), ("eta", report.by_eta)):
        filled = [each for each in bins if each.quality.n_findable or each.quality.n_tracks]
        scores += [("",), (title,), *(_scores(f"  {_range(each)}", each.quality) for each in filled)]
    parameters = [
        (_label(name), *_spread(each.residual), _number(each.pull.median, ".2f"), _number(each.pull.width, ".2f"))
        for name, each in report.parameters.items()
    ]
    parts = [
        "Findable: pT of at least {min_pt:g} GeV/c and {min_hits} hits. Pure: {min_purity:.0%} of hits.".format_map(
            report.cuts
        ),
        _table(scores),
        _table([("at the inner end", "tracks", "bias", "resolution", "pull bias", "pull width"), *parameters]),
    ]
    if report.dedx.n:
        parts.append(f"dE/dx of a minimum-ionising particle: {report.dedx.median:.4g}")
    if report.vertices:
        parts += _vertices(report.vertices)
    return "\n\n".join(parts)


def _scores(label: str, quality: Quality) -> tuple[str, ...]:
    found = (quality.efficiency, quality.hit_completeness, quality.pt_resolution, quality.dedx_resolution)
    wrong = (quality.fake_rate, quality.clone_rate)
    return label, f"{quality.n_findable:,}", *map(_number, found), f"{quality.n_tracks:,}", *map(_number, wrong)


def _vertices(quality: VertexQuality) -> list[str]:
    efficiency, fakes, clones = map(_number, (quality.efficiency, quality.fake_rate, quality.clone_rate))
    residuals = [(_label(name), *_spread(each)) for name, each in quality.residuals.items()]
    return [
        f"{quality.n_vertices:,} vertices: fakes {fakes}, clones {clones}, "
        f"efficiency {efficiency} of {quality.n_findable:,} collisions with {MIN_TRACKS} or more tracks",
        _table([("vertex", "collisions", "bias", "resolution"), *residuals]),
    ]


def _range(part: Bin) -> str:
    if math.isinf(part.low):
        return f"below {part.high:g}"
    return f"from {part.low:g}" if math.isinf(part.high) else f"{part.low:g} to {part.high:g}"


def _label(name: str) -> str:
    return f"  {name} in {_UNITS[name]}" if name in _UNITS else f"  {name}"


def _spread(spread: Spread) -> tuple[str, ...]:
    return f"{spread.n:,}", _number(spread.median, ".5f"), _number(spread.width, ".5f")


def _number(value: float, style: str = ".2%") -> str:
    return "-" if math.isnan(value) else format(value, style)


def _table(rows: Sequence[tuple[str, ...]]) -> str:
    """The first row is the longest; the first column is set to the left."""
    widths = [max(len(row[place]) for row in rows if place < len(row)) for place in range(len(rows[0]))]
    lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)
    return "\n".join(map(str.rstrip, lines))
