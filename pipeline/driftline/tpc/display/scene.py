"""An event display's content, thinned at random to a size that draws quickly."""

from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from driftline import Settings
from driftline.errors import SettingsError
from driftline.tpc.display.helices import helices
from driftline.tpc.display.parts import EventChoice, Mask, Window, choose_event, choose_window
from driftline.tpc.display.source import Floats, Rows, Source, listed

LINE_POINTS = 12


class View(Settings):
    """What to show. The same view of a result always gives the same sample."""

    event: int | None = None
    """Of a frame with an event column; by default the first."""
    start: float | None = None
    """The earliest t0 of a continuous frame's tracks, in time bins. By default, the largest collision is shown."""
    stop: float | None = None
    """The end of that window."""
    min_pt: float = Field(0, ge=0)
    """Leaves out softer tracks and their clusters; in GeV/c."""
    max_tracks: int = Field(1500, ge=0, le=20_000)
    max_clusters: int = Field(40_000, ge=0, le=300_000)


class Outline(BaseModel):
    """The pad rows' volume, in cm. `corners` are the azimuths of the sectors' edges."""

    inner_radius: float
    outer_radius: float
    half_length: float
    corners: list[float]


class Lines(BaseModel):
    """`total` counts the view's tracks before thinning. `x`, `y` and `z` hold the points of each one's helix."""

    total: int
    row: list[int]
    n_hits: list[int]
    pt: list[float | None]
    dedx: list[float | None] | None
    x: list[list[float]]
    y: list[list[float]]
    z: list[list[float]]


class Dots(BaseModel):
    """`total` counts them before thinning."""

    total: int
    x: list[float]
    y: list[float]
    z: list[float]


class Scene(BaseModel):
    outline: Outline
    bz: float
    n_tracks: int
    """In the whole frame, as is `n_clusters`."""
    n_clusters: int
    events: EventChoice | None
    window: Window | None
    tracks: Lines
    hits: Dots
    """The clusters on the view's tracks, each with z for its track's t0."""
    loose: Dots
    """The clusters on no track."""
    notes: list[str]
    """What the reader should know: thinning, and whatever is missing."""


def scene(source: Source, view: View) -> Scene:
    chosen, in_part = np.ones(len(source.tracks["t0"]), bool), np.ones(source.n_clusters, bool)
    events = window = None
    if "event" in source.tracks:
        events, chosen, in_part = choose_event(source, view.event)
    elif view.event is not None:
        raise SettingsError("event: the frame has no event column", field="event")
    if source.settings.readout.mode == "continuous":
        window, in_window = choose_window(source, view.start, view.stop)
        chosen &= in_window
        in_part &= _in_drift_volume(source, window.t0)
    elif view.start is not None or view.stop is not None:
        raise SettingsError("start: only a continuous frame has a window of time", field="start")
    chosen &= ~(source.tracks["pt"] < view.min_pt)
    lines = _lines(source, np.flatnonzero(chosen), view.max_tracks)
    hits, dots = _clusters(source, chosen, in_part, window.t0 if window else 0.0, view.max_clusters)
    return Scene(
        outline=_outline(source),
        bz=source.settings.detector.bz,
        n_tracks=len(chosen),
        n_clusters=source.n_clusters,
        events=events,
        window=window,
        tracks=lines,
        hits=hits,
        loose=dots,
        notes=_notes(source, lines, hits, dots),
    )


def _sample(total: int, count: int) -> Rows:
    return np.sort(np.random.default_rng(0).choice(total, min(count, total), replace=False, shuffle=False))


def _in_drift_volume(source: Source, t0: float) -> Mask:
    time, first = source.clusters.get("time", np.empty(0)), np.float64(t0 + source.time_offset)
    return np.asarray((first <= time) & (time <= first + source.geometry.drift_length / source.drift_per_bin))


def _axes(positions: Floats) -> dict[str, Any]:
    return dict(zip("xyz", listed(positions, 1), strict=True))


def _lines(source: Source, tracks: Rows, most: int) -> Lines:
    shown = tracks[_sample(len(tracks), most)]
    return Lines(
        total=len(tracks),
        row=shown.tolist(),
        n_hits=source.tracks["n_hits"][shown].tolist(),
        pt=listed(source.tracks["pt"][shown], 4),
        dedx=listed(source.tracks["dedx"][shown], 9) if "dedx" in source.tracks else None,
        **_axes(helices(source, shown, LINE_POINTS)),
    )


def _clusters(source: Source, chosen: Mask, in_part: Mask, t0: float, most: int) -> tuple[Dots, Dots]:
    """Those on the chosen tracks, and those on none, thinned alike. A shared one counts for one of its tracks."""
    owner = np.full(source.n_clusters, -1, np.int32)
    if source.has_hits:
        owner[source.hits["cluster"]] = source.hits["track"]
    # An owner of -1 takes what is appended.
    rows = np.flatnonzero(np.append(chosen, False)[owner] | (in_part & (owner < 0)))
    n_loose = np.count_nonzero(in_part & (owner < 0))
    shown = rows[_sample(len(rows), most)]
    positions = source.positions(shown, np.append(source.tracks["t0"], t0)[owner[shown]])
    hits = Dots(total=len(rows) - n_loose, **_axes(positions[:, owner[shown] >= 0]))
    return hits, Dots(total=n_loose, **_axes(positions[:, owner[shown] < 0]))


def _outline(source: Source) -> Outline:
    geometry = source.geometry
    return Outline(
        inner_radius=geometry.outer_radius * geometry.row_x[0] / geometry.row_x[-1],
        outer_radius=geometry.outer_radius,
        half_length=geometry.drift_length,
        corners=listed(geometry.alphas() - geometry.sector_angle / 2, 5),
    )


def _notes(source: Source, lines: Lines, hits: Dots, loose: Dots) -> list[str]:
    counts = (len(lines.row), lines.total, "tracks"), (len(hits.x + loose.x), hits.total + loose.total, "clusters")
    thinned = " and ".join(f"{shown:,} of {total:,} {what}" for shown, total, what in counts if shown < total)
    notes = {
        f"Thinned at random to {thinned}.": thinned,
        "No clusters: they are not among the outputs, and the frame does not give them.": not source.clusters,
        "Hits are not among the outputs, so no cluster is tied to a track, and lengths are rough.": not source.hits,
        "The calibration is not at hand, so clusters are drawn without it.": source.lacks_calibration,
    }
    return [note for note, applies in notes.items() if applies]
