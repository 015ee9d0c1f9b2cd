"""The quality report's plots."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from driftline.tpc.quality.reports import Bin, Report
from driftline_service.plots.figures import BLUE, GREY, ORANGE, PT_LABEL, dress, new_figure

PT_SHOWN = (0.05, 10.0)
ETA_SHOWN = (-1.5, 1.5)


def quality_figure(report: Report, name: str) -> Figure:
    overall = report.overall
    scores = f"efficiency {overall.efficiency:.1%}, fakes {overall.fake_rate:.1%}, clones {overall.clone_rate:.1%}"
    figure = new_figure(15, 7.5, f"{name}: {overall.n_findable:,} findable particles; {scores}")
    figure.supxlabel("The outer bins are open. Shares have 68 % Wilson intervals.", fontsize=9, color="#5a6475")
    grid = figure.subplots(2, 4)
    by_pt = report.by_pt, PT_SHOWN, {"xlabel": PT_LABEL, "xscale": "log"}
    for row, (bins, shown, across) in zip(grid, (by_pt, (report.by_eta, ETA_SHOWN, {"xlabel": "η"})), strict=True):
        _points(row[0], bins, shown, "efficiency", "n_findable", BLUE)
        dress(row[0], ylabel="efficiency (%)", xlim=shown, **across)
        _points(row[1], bins, shown, "fake_rate", "n_tracks", BLUE, "fakes")
        _points(row[1], bins, shown, "clone_rate", "n_tracks", ORANGE, "clones")
        dress(row[1], ylabel="share of tracks (%)", xlim=shown, **across)
        _points(row[2], bins, shown, "pt_resolution", None, BLUE, r"$p_\mathrm{T}$")
        _points(row[2], bins, shown, "dedx_resolution", None, ORANGE, "dE/dx")
        dress(row[2], ylabel="resolution (%)", xlim=shown, ylim=(0, None), **across)
        for axes in row[1:3]:
            axes.legend(frameon=False)
    for axes, figure_of_merit, ideal in ((grid[0, 3], "width", 1), (grid[1, 3], "median", 0)):
        values = [getattr(parameter.pull, figure_of_merit) for parameter in report.parameters.values()]
        axes.axvline(ideal, color=GREY, linewidth=1)
        axes.plot(values, range(len(values)), "o", color=BLUE)
        axes.set_yticks(range(len(values)), list(report.parameters))
        reach = 1.2 * max([0.4, *(abs(value - ideal) for value in values if math.isfinite(value))])
        limits = {"xlim": (ideal - reach, ideal + reach), "ylim": (len(values) - 0.5, -0.5)}
        dress(axes, xlabel=f"{figure_of_merit} of the pull", **limits)
    return figure


def _points(
    axes: Axes, bins: list[Bin], shown: tuple[float, float], score: str, total: str | None, colour: str, label: str = ""
) -> None:
    """`total` names the count of which the score is a share."""
    low, high = np.clip([[each.low for each in bins], [each.high for each in bins]], *shown)
    middle = np.sqrt(low * high) if shown[0] > 0 else (low + high) / 2
    values, widths = np.array([getattr(each.quality, score) for each in bins]), (middle - low, high - middle)
    axes.errorbar(middle, 100 * values, None, widths, "o", color=colour, markersize=4, linewidth=1, label=label)
    if total:
        n = np.maximum([getattr(each.quality, total) for each in bins], 1)
        centre, half = (n * values + 0.5) / (n + 1), np.sqrt(n * values * (1 - values) + 0.25) / (n + 1)
        bars = np.transpose([[middle, middle], [100 * (centre - half), 100 * (centre + half)]])
        # A nearly empty bin's long bar must not set the scale.
        axes.add_collection(LineCollection(list(bars), colors=colour, linewidths=1), autolim=False)
