"""What all figures share. None goes through pyplot, so no window system is needed."""

from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from driftline.errors import InputError
from driftline_service.files import atomic_file

FORMATS = ("png", "pdf", "svg")
BLUE, GREEN, ORANGE, PURPLE, GREY = "#2677b8", "#2a9d6f", "#e08a1e", "#8a5fc7", "#9aa3b2"
PT_LABEL = r"$p_\mathrm{T}$ (GeV/$c$)"


def new_figure(width: float, height: float, title: str) -> Figure:
    figure = Figure(figsize=(width, height), dpi=130, layout="constrained")
    figure.suptitle(title, parse_math=False, fontsize=12)
    return figure


def dress(axes: Axes, **properties: Any) -> None:
    axes.set(**properties)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eceef2")
    axes.set_axisbelow(True)
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log":
            axis.set_major_formatter("{x:g}")


def format_of(path: Path) -> str:
    if (suffix := path.suffix.lower().removeprefix(".")) not in FORMATS:
        raise InputError(f"{path}: a picture's name must end in {', '.join(f'.{name}' for name in FORMATS)}")
    return suffix


def save(figure: Figure, path: Path) -> None:
    with atomic_file(path) as file:
        figure.savefig(file, format=format_of(path))
