"""One track in full."""

import numpy as np
from pydantic import BaseModel

from driftline.tpc.display.helices import helices
from driftline.tpc.display.source import FILE_ROW, Source, listed
from driftline.tpc.tables import TrackFlag

LINE_POINTS = 60


class PickedTrack(BaseModel):
    row: int
    parameters: dict[str, int | float | None]
    """Its columns of `tracks` except `cov` and `event`, with the momentum `p` and its relative error `pt_error`."""
    flags: list[str]
    line: dict[str, list[float]]
    """`x`, `y` and `z` along its helix."""
    hits: dict[str, list[int | float]]
    """From the inside out: `cluster`, global `x`, `y` and `z`, and the clusters' own sector, row and charge."""


def pick_track(source: Source, row: int) -> PickedTrack:
    track = {name: column[row] for name, column in source.tracks.items() if name != "event"}
    covariance, rows = track.pop("cov"), np.array([row])
    track |= {"p": track["pt"] * np.hypot(1, track["tgl"]), "pt_error": np.sqrt(abs(covariance[-1])) * track["pt"]}
    hits = {}
    if source.has_hits:
        (first,), (count,) = source.hit_ranges(rows)
        clusters = source.hits["cluster"][first : first + count]
        hits = {"cluster": (source.clusters[FILE_ROW][clusters] if FILE_ROW in source.clusters else clusters).tolist()}
        hits |= zip("xyz", listed(source.positions(clusters, float(track["t0"])), 3), strict=True)
        for name, kind in (("sector", int), ("row", int), ("qtot", float), ("charge", float)):
            if name in source.clusters:
                hits[name] = source.clusters[name][clusters].astype(kind).tolist()
    return PickedTrack(
        row=row,
        parameters={name: value.item() for name, value in track.items()},
        flags=[str(flag.name).lower() for flag in TrackFlag(int(track["flags"]))],
        line=dict(zip("xyz", listed(helices(source, rows, LINE_POINTS)[:, 0], 3), strict=True)),
        hits=hits,
    )
