"""Which part of a frame a display shows: one of its events, or a window of its time."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from driftline.errors import SettingsError
from driftline.tpc.display.source import Source

PROFILE_BINS = 400
COLLISION_SIGMAS = 3
"""A track's t0 is uncertain by the length of the beams' overlap; a collision's window reaches this many of those."""

Mask = NDArray[np.bool_]


class Window(BaseModel):
    """The tracks with `start` <= t0 < `stop`, in time bins."""

    start: float
    stop: float
    t0: float
    """Their median. A cluster on no track has no time of its own, and is drawn for this one."""
    time_bins: int
    collisions: list[float]
    """The times of the peaks in t0, rising."""
    profile_edges: tuple[float, float]
    profile: list[int]
    """All the frame's tracks by t0, in equal bins between `profile_edges`."""


class EventChoice(BaseModel):
    """Event numbers are text, since many readers of JSON round large integers."""

    shown: str
    numbers: list[str]


def choose_window(source: Source, start: float | None, stop: float | None) -> tuple[Window, Mask]:
    """With no bounds, the collision with most tracks. With one, all from there to the frame's end."""
    t0, time_bins = source.tracks["t0"].astype(np.float64), source.settings.readout.time_bins
    assert time_bins
    reach = max(1, round(COLLISION_SIGMAS * source.settings.timing.beam_length / source.drift_per_bin))
    peaks = _peaks(t0, reach)
    edges = float(np.floor(t0.min(initial=0))), float(np.floor(t0.max(initial=time_bins - 1)) + 1)
    if start is None and stop is None and peaks:
        start, stop = peaks[0] - reach, peaks[0] + reach
    start, stop = edges[0] if start is None else start, edges[1] if stop is None else stop
    if stop <= start:
        raise SettingsError(f"stop: must be above start, which is {start:g}", field="stop")
    chosen = (start <= t0) & (t0 < stop)
    window = Window(
        start=start,
        stop=stop,
        t0=round(float(np.median(t0[chosen])), 2) if chosen.any() else start / 2 + stop / 2,
        time_bins=time_bins,
        collisions=sorted(peaks),
        profile_edges=edges,
        profile=np.histogram(t0, PROFILE_BINS, edges)[0].tolist(),
    )
    return window, chosen


def _peaks(t0: NDArray[np.float64], reach: int) -> list[float]:
    """The fullest first. Secondaries scatter about a collision's time, so a peak must stand well above its sides."""
    t0 = np.sort(t0)
    times = np.unique(t0.round())

    def within(distance: float) -> NDArray[np.intp]:
        return np.searchsorted(t0, times + distance) - np.searchsorted(t0, times - distance)

    near = within(reach / COLLISION_SIGMAS)
    sides = (within(3 * reach) - near) / (3 * COLLISION_SIGMAS - 1)
    is_open = (near >= 3) & (near > sides + 4 * np.sqrt(sides))
    peaks = []
    for place in np.argsort(-near, kind="stable"):
        if is_open[place]:
            peaks.append(float(times[place]))
            is_open[slice(*np.searchsorted(times, [times[place] - reach, times[place] + reach]))] = False
    return peaks


def choose_event(source: Source, event: int | None) -> tuple[EventChoice | None, Mask, Mask]:
    """By default, the first. Also gives the masks of its tracks and its clusters."""
    of_tracks = source.tracks["event"]
    of_clusters = source.clusters.get("event", of_tracks[:0])
    changes = of_clusters[1:][of_clusters[1:] != of_clusters[:-1]]
    numbers = np.union1d(of_tracks, np.append(of_clusters[:1], changes).astype(np.int64)).tolist()
    if event is not None and event not in numbers:
        raise SettingsError(f"event: the frame has no event {event}", field="event")
    shown = event if event is not None else next(iter(numbers), 0)
    choice = EventChoice(shown=str(shown), numbers=list(map(str, numbers))) if numbers else None
    return choice, of_tracks == shown, of_clusters == np.int64(shown)
