"""A result together with the clusters that its hits point to."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftline import Columns
from driftline.errors import FrameError
from driftline.tpc.settings import TpcSettings

Rows = NDArray[np.intp]
Floats = NDArray[np.float64]

FILE_ROW = "file_row"
"""A rising column of a frame that holds only some of its file's rows, by which `hits.cluster` counts."""


def table_of(columns: Mapping[str, NDArray[Any]], table: str) -> Columns:
    return {key.partition(".")[2]: column for key, column in columns.items() if key.startswith(f"{table}.")}


def meta_of(result: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    meta: dict[str, Any] = json.loads(result["meta.json"].tobytes()) if "meta.json" in result else {}
    if meta.get("chain") != "tpc" or "tracks.pt" not in result:
        raise FrameError("there is nothing to show: that needs a result of the tpc chain with tracks as an output")
    return meta


def listed(values: NDArray[Any], decimals: int) -> Any:
    """As lists of floats that are short in JSON."""
    return values.astype(np.float64).round(decimals).tolist()


class Source:
    """The frame matters only if the chain took its clusters or points as they were.

    Of a calibration, the drift velocity and time offset are applied; distortions are not.
    """

    def __init__(
        self,
        result: Mapping[str, NDArray[Any]],
        frame: Mapping[str, NDArray[Any]] | None = None,
        calibration: Mapping[str, NDArray[Any]] | None = None,
    ) -> None:
        meta = meta_of(result)
        self.tracks, self.hits = table_of(result, "tracks"), table_of(result, "hits")
        meta["settings"].pop("file", None)
        self.settings = TpcSettings.model_validate(meta["settings"])
        self.geometry = self.settings.detector.geometry
        frame, known = frame or {}, calibration or {}
        self.clusters = table_of(result, "clusters") or table_of(frame, "clusters") or table_of(frame, "points")
        self.n_clusters = len(next(iter(self.clusters.values()), ()))
        if self.has_hits and FILE_ROW in self.clusters:
            self.hits["cluster"] = np.searchsorted(self.clusters[FILE_ROW], self.hits["cluster"])
        if self.has_hits and self.hits["cluster"].max(initial=-1) >= self.n_clusters:
            raise FrameError(f"the result's hits point beyond the frame's {self.n_clusters} rows; is it the right one?")
        self.drift_per_bin = float(known.get("drift_per_bin", self.geometry.drift_per_bin or np.nan))
        self.time_offset = float(known.get("time_offset", 0))
        self.lacks_calibration = bool(meta["calibration"]) and calibration is None

    @property
    def has_hits(self) -> bool:
        return bool(self.hits and self.clusters)

    def hit_ranges(self, tracks: Rows) -> tuple[Rows, Rows]:
        """Each track's first row of `hits`, and its number of them."""
        owners = self.hits["track"]
        first, stop = np.searchsorted(owners, np.array([tracks, tracks + 1], owners.dtype))
        return first, stop - first

    def positions(self, rows: Rows, t0: Floats | float) -> Floats:
        """Global x, y and z of some clusters, each for a collision at `t0`."""
        if not len(rows):
            return np.empty((3, 0))
        if "x" in self.clusters:
            return np.array([self.clusters[axis][rows] for axis in "xyz"], np.float64)
        geometry = self.geometry
        sector, row = (self.clusters[name][rows].astype(np.intp) for name in ("sector", "row"))
        side = np.where(sector < geometry.sectors_per_side, 1.0, -1.0)
        from_middle = self.clusters["pad"][rows] - (np.array(geometry.n_pads)[row] - 1) / 2
        along = from_middle * np.array(geometry.pad_width)[row]
        turn = np.exp(1j * geometry.alphas())[sector % geometry.sectors_per_side]
        place = (np.array(geometry.row_x)[row] + 1j * side * along) * turn
        drift = (self.clusters["time"][rows].astype(np.float64) - self.time_offset - t0) * self.drift_per_bin
        return np.array([place.real, place.imag, side * (geometry.drift_length - drift)])
