"""Histograms of all a result's tracks."""

import math

import numpy as np
from pydantic import BaseModel

from driftline.tpc.display.source import Floats, Source
from driftline.tpc.tables import TrackFlag

MOMENTA = (0.02, 20.0)
ETAS = (-2.5, 2.5)
DEDX_ABOUT_MEDIAN = (0.4, 25.0)
MAP_BINS = (160, 120)
_USED = ("pt", "tgl", "eta", "phi", "n_hits", "dedx")


class Histogram(BaseModel):
    edges: list[float]
    counts: list[int]
    outside: int
    """Tracks beyond the edges."""


class DedxMap(BaseModel):
    """`counts[i][j]` is for bin i of dE/dx and bin j of momentum. Both have logarithmic bins."""

    p_edges: list[float]
    dedx_edges: list[float]
    counts: list[list[int]]
    outside: int


class Spectra(BaseModel):
    """With no field there is no `pt` or `dedx`; with no charges, no `dedx`."""

    n_tracks: int
    later_legs: int
    """Tracks left out, since they are a looper's later legs and would count its particle again."""
    pt: Histogram | None
    eta: Histogram
    phi: Histogram
    n_hits: Histogram
    dedx: DedxMap | None


def spectra(source: Source) -> Spectra:
    counted, has_field = source.tracks["flags"] & TrackFlag.LATER_LEG == 0, source.settings.detector.bz != 0
    tracks = {name: column[counted].astype(np.float64) for name, column in source.tracks.items() if name in _USED}
    n_tracks, n_rows = len(tracks["pt"]), len(source.geometry.row_x)
    bins = 20 if n_tracks < 300 else 40 if n_tracks < 3000 else 80

    def histogram(name: str, edges: Floats) -> Histogram:
        counts = np.histogram(tracks[name], edges)[0]
        return Histogram(edges=edges.tolist(), counts=counts.tolist(), outside=n_tracks - counts.sum())

    rows_per_bin, momenta = math.ceil(n_rows / bins), tracks["pt"] * np.hypot(1, tracks["tgl"])
    return Spectra(
        n_tracks=n_tracks,
        later_legs=len(counted) - n_tracks,
        pt=histogram("pt", np.geomspace(*MOMENTA, bins + 1)) if has_field else None,
        eta=histogram("eta", np.linspace(*ETAS, bins + 1)),
        phi=histogram("phi", np.linspace(-math.pi, math.pi, bins + 1)),
        n_hits=histogram("n_hits", np.arange(0.5, n_rows + rows_per_bin, rows_per_bin)),
        dedx=_dedx_map(momenta, tracks["dedx"]) if has_field and "dedx" in tracks else None,
    )


def _dedx_map(p: Floats, dedx: Floats) -> DedxMap | None:
    """Charges come in any unit, so the axis follows the median."""
    if not (dedx > 0).any():
        return None
    p_edges = np.geomspace(*MOMENTA, MAP_BINS[0] + 1)
    dedx_edges = np.median(dedx[dedx > 0]) * np.geomspace(*DEDX_ABOUT_MEDIAN, MAP_BINS[1] + 1)
    counts = np.histogram2d(dedx, p, (dedx_edges, p_edges))[0].astype(int)
    return DedxMap(
        p_edges=p_edges.tolist(), dedx_edges=dedx_edges.tolist(), counts=counts.tolist(), outside=len(p) - counts.sum()
    )
