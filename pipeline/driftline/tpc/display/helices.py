"""Fitted tracks as lines to draw."""

import numpy as np

from driftline.tpc.display.source import Floats, Rows, Source
from driftline.tpc.layout import CURVATURE_PER_TESLA


def helices(source: Source, tracks: Rows, n_points: int) -> Floats:
    """[axis][track][point]: the helix of each state at the inner end, as far as the last hit. It loses no energy."""
    state = {
        name: source.tracks[name][tracks].astype(np.float64)[:, None]
        for name in ("alpha", "x", "y", "z", "sin_phi", "tgl", "q_over_pt")
    }
    start = (state["x"] + 1j * state["y"]) * np.exp(1j * state["alpha"])
    heading = np.exp(1j * (state["alpha"] + np.arcsin(state["sin_phi"].clip(-1, 1))))
    curvature = np.nan_to_num(-source.settings.detector.bz * CURVATURE_PER_TESLA * state["q_over_pt"])
    if source.has_hits:
        first, count = source.hit_ranges(tracks)
        x, y, _ = source.positions(source.hits["cluster"][first + count - 1], 0.0)
        chord = ((x + 1j * y)[:, None] - start) / heading
        # A chord leaves a circle at half the angle that its arc turns by.
        length = np.abs(chord) / np.sinc(np.angle(chord).clip(-2.5, 2.5) / np.pi)
    else:
        length = _radial_reach(source, tracks)[:, None]
    arc = length * np.linspace(0, 1, n_points)
    place = start + heading * arc * np.sinc(curvature * arc / (2 * np.pi)) * np.exp(0.5j * curvature * arc)
    return np.array([place.real, place.imag, state["z"] + state["tgl"] * arc])


def _radial_reach(source: Source, tracks: Rows) -> Floats:
    """A track has a row for each hit, so it is at least this long."""
    row_x = np.array(source.geometry.row_x)
    first = np.searchsorted(row_x, source.tracks["x"][tracks]).clip(max=len(row_x) - 1)
    last = (first + source.tracks["n_hits"][tracks] - 1).clip(max=len(row_x) - 1)
    return np.asarray(row_x[last] - row_x[first])
