"""The event display: in 3D, along the beam, and from the side."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator
from numpy.typing import NDArray

from driftline.errors import InputError
from driftline.tpc.display.scene import Outline, Scene
from driftline_service.plots.figures import BLUE, GREY, PT_LABEL, new_figure

PT_RANGE = (0.1, 3.0)
DEDX_ABOUT_MEDIAN = (0.7, 4.0)
YAW, PITCH = 0.9, 0.25

Points = NDArray[np.float64]
"""x, y and z along the last axis."""


def _tilted(points: Points) -> Points:
    across = (math.cos(YAW), 0, math.sin(YAW))
    up = (math.sin(YAW) * math.sin(PITCH), math.cos(PITCH), -math.cos(YAW) * math.sin(PITCH))
    return np.asarray(points @ np.transpose([across, up]))


def _along_beam(points: Points) -> Points:
    return points[..., :2]


def _from_side(points: Points) -> Points:
    return np.stack([points[..., 2], np.hypot(points[..., 0], points[..., 1])], axis=-1)


def event_figure(scene: Scene, name: str, colour: str = "pt") -> Figure:
    figure = new_figure(14, 8, _title(scene, name))
    figure.supxlabel(" ".join(scene.notes), fontsize=9, color="#5a6475")
    panes = figure.subplot_mosaic([["3d", "xy"], ["3d", "rz"]], width_ratios=[3, 2], height_ratios=[5, 3])
    values, scale, label = _colouring(scene, colour)
    order = np.argsort(values)
    lines = np.stack([scene.tracks.x, scene.tracks.y, scene.tracks.z], axis=-1)[order]
    clusters = np.transpose([getattr(scene.hits, axis) + getattr(scene.loose, axis) for axis in "xyz"])
    thickness = float(np.clip(14 / math.sqrt(len(lines) + 1), 0.35, 1.3))
    plates, cage, walls = _guides(scene.outline)
    for pane, project, guides in (("3d", _tilted, cage), ("xy", _along_beam, plates), ("rz", _from_side, walls)):
        axes = panes[pane]
        axes.add_collection(LineCollection(list(map(project, guides)), colors="#c3c9d4", linewidths=0.7, zorder=0))
        axes.plot(*project(clusters).T, ".", color=GREY, markersize=1.5 * thickness, mew=0, zorder=1, rasterized=True)
        colours = scale.to_rgba(np.ma.masked_invalid(values[order]))
        axes.add_collection(LineCollection(list(map(project, lines)), colors=colours, linewidths=thickness))
        axes.set_aspect("equal")
        axes.margins(0.02)
        axes.spines[["top", "right"]].set_visible(False)
    panes["3d"].set_axis_off()
    panes["xy"].set(xlabel="x (cm)", ylabel="y (cm)")
    panes["rz"].set(xlabel="z (cm)", ylabel="r (cm)", ylim=(0, None))
    if np.isfinite(values).any():
        bar: dict[str, Any] = {"location": "bottom", "shrink": 0.5, "aspect": 40, "pad": 0, "extend": "both"}
        key = figure.colorbar(scale, ax=panes["3d"], label=label, ticks=LogLocator(subs=(1, 2, 5)), format="%g", **bar)
        key.ax.xaxis.set_minor_locator(NullLocator())
    return figure


def _title(scene: Scene, name: str) -> str:
    part = f", event {scene.events.shown}" if scene.events else ""
    part += f", t0 from {scene.window.start:g} to {scene.window.stop:g}" if scene.window else ""
    counts = f"{scene.tracks.total:,} tracks, {scene.hits.total + scene.loose.total:,} clusters"
    return f"{name}{part}: {counts}, B = {scene.bz:g} T"


def _colouring(scene: Scene, colour: str) -> tuple[NDArray[np.float64], ScalarMappable, str]:
    if colour == "dedx" and scene.tracks.dedx is None:
        raise InputError("the frame has no charges, so its tracks cannot be coloured by dE/dx")
    values = np.array(getattr(scene.tracks, colour), np.float64)
    limits, label = np.array(PT_RANGE), PT_LABEL
    if colour == "dedx" and (values > 0).any():
        limits, label = np.median(values[values > 0]) * np.array(DEDX_ABOUT_MEDIAN), "dE/dx (charge per cm)"
    return values, ScalarMappable(LogNorm(*limits), colormaps["turbo"].with_extremes(bad=BLUE)), label


def _guides(outline: Outline) -> tuple[list[Points], list[Points], list[Points]]:
    """The lines of one end plate, of the whole cage, and of its walls as seen from the side."""
    phi, length = np.array([*outline.corners, outline.corners[0]]), outline.half_length

    def ring(radius: float, z: float) -> Points:
        return np.transpose([radius * np.cos(phi), radius * np.sin(phi), np.full_like(phi, z)])

    def plate(z: float) -> list[Points]:
        rings = ring(outline.inner_radius, z), ring(outline.outer_radius, z)
        return [*rings, *np.stack(rings, axis=1)]

    struts = np.stack([ring(outline.outer_radius, -length), ring(outline.outer_radius, length)], axis=1)
    inner, outer = outline.inner_radius * math.cos(math.pi / len(outline.corners)), outline.outer_radius
    walls = [np.array([(inner, 0, z), (outer, 0, z)]) for z in (-length, 0, length)]
    walls += [np.array([(r, 0, -length), (r, 0, length)]) for r in (inner, outer)]
    return plate(0), [*plate(length), *plate(-length), *struts], walls
