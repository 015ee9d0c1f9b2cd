"""The pad plane and its electronics: what is seen, what is added, and the frame that comes out."""

from dataclasses import replace

import numpy as np

from driftline.tpc.geometry import Geometry
from driftline.tpc.simulation.drift import DIFFUSION, ELECTRONS_PER_CM, cloud_width
from driftline.tpc.simulation.gains import mean_gain
from driftline.tpc.simulation.records import Clouds, Columns, Floats, Ints, Mask, side_of

MIP_QMAX = 20.0
_QMAX_THRESHOLD = 3.0
_QMAX_SATURATION = 1023.0
_NOISE_MEAN_EXCESS = 4.0
_NOISE_WIDTH_RANGE = (0.2, 0.4)

# What a geometry without pads is taken to have, in cm.
_NOMINAL_CELL = 0.5
_NOMINAL_EDGE_GAP = 1.5

# Channels fail by the front-end card, and each card reads a patch of the sector.
_PATCH_ROWS = 4
_PATCHES_ACROSS = 5


class Readout:
    """The nominal gain is set so that a minimum-ionising cluster at half drift peaks at `MIP_QMAX`."""

    def __init__(
        self,
        geometry: Geometry,
        dead_share: float,
        rng: np.random.Generator,
        *,
        gains: Floats | None,
        time_bins: int | None,
    ) -> None:
        self._geometry, self._pad_gains, self._time_bins = geometry, gains, time_bins
        n_rows = len(geometry.row_x)
        self._bin_length = geometry.drift_per_bin or _NOMINAL_CELL
        self._pad_width = np.array(geometry.pad_width or [_NOMINAL_CELL] * n_rows)

        to_edge = np.array(geometry.row_x) * np.tan(geometry.sector_angle / 2)
        if geometry.n_pads is None:
            self._half_length = np.maximum(to_edge - _NOMINAL_EDGE_GAP, to_edge / 2)
        else:
            self._half_length = np.minimum((np.array(geometry.n_pads) - 1) / 2 * self._pad_width, to_edge)

        patches = (2 * geometry.sectors_per_side, -(-n_rows // _PATCH_ROWS), _PATCHES_ACROSS)
        self._dead = rng.random(patches) < dead_share

        width = cloud_width(np.full(n_rows, geometry.drift_length / 2), np.zeros(n_rows), DIFFUSION)
        peak_electrons = ELECTRONS_PER_CM * geometry.heights() * self._peak_share(np.arange(n_rows), width, width)
        self._gain = MIP_QMAX / float(np.median(peak_electrons))

    def amplify(self, clouds: Clouds) -> Clouds:
        """Scale each cloud by the gain of the pads under it."""
        if self._pad_gains is None:
            return clouds
        width = clouds.width_y / self._pad_width[clouds.row]
        gain = mean_gain(self._pad_gains, clouds.sector, clouds.row, self._pad(clouds), width, self._last_pad(clouds))
        return replace(clouds, electrons=clouds.electrons * gain)

    def sees(self, clouds: Clouds) -> Mask:
        """Whether each cloud lands on live pads, within the frame, and passes the threshold."""
        half_length = self._half_length[clouds.row]
        across = (clouds.y / np.maximum(half_length, 1e-9) + 1) / 2
        patch = np.clip(across * _PATCHES_ACROSS, 0, _PATCHES_ACROSS - 1).astype(np.int64)
        live = ~self._dead[clouds.sector, clouds.row // _PATCH_ROWS, patch]
        if self._pad_gains is not None:
            live &= self._pad_gains[clouds.sector, clouds.row, np.rint(self._pad(clouds)).astype(np.int64)] > 0
        if self._time_bins:
            time = (clouds.drift / self._bin_length).astype(np.float32)
            live &= (time >= 0) & (time <= self._time_bins - 1)
        seen: Mask = live & (np.abs(clouds.y) <= half_length) & (self._qmax(clouds) >= _QMAX_THRESHOLD)
        return seen

    def noise(self, count: int, n_events: int, rng: np.random.Generator) -> Clouds:
        """Small clusters just over the threshold, spread evenly; those that fall on dead pads are lost."""
        row = rng.integers(len(self._pad_width), size=count)
        width_y, width_z = rng.uniform(*_NOISE_WIDTH_RANGE, (2, count))
        qmax = _QMAX_THRESHOLD + rng.exponential(_NOISE_MEAN_EXCESS, count)
        span = self._time_bins * self._bin_length if self._time_bins else self._geometry.drift_length
        clouds = Clouds(
            sector=rng.integers(2 * self._geometry.sectors_per_side, size=count),
            row=row,
            y=rng.uniform(-1, 1, count) * self._half_length[row],
            drift=rng.uniform(0, span, count),
            width_y=width_y,
            width_z=width_z,
            electrons=qmax / self._gain / self._peak_share(row, width_y, width_z),
            event=rng.integers(n_events, size=count),
        )
        return clouds.take(self.sees(clouds))

    def clusters(self, clouds: Clouds) -> Columns:
        """The `clusters` table."""
        measured = {
            "pad": self._pad(clouds),
            "time": clouds.drift / self._bin_length,
            "qmax": self._qmax(clouds),
            "qtot": self._gain * clouds.electrons,
            "sigma_pad": clouds.width_y / self._pad_width[clouds.row],
            "sigma_time": clouds.width_z / self._bin_length,
        }
        return {
            "clusters.sector": clouds.sector.astype(np.uint8),
            "clusters.row": clouds.row.astype(np.uint8),
            **{f"clusters.{name}": column.astype(np.float32) for name, column in measured.items()},
        }

    def points(self, clouds: Clouds) -> Columns:
        """The `points` table, in global coordinates."""
        geometry = self._geometry
        alpha = geometry.alphas()[clouds.sector % geometry.sectors_per_side]
        position = (np.array(geometry.row_x)[clouds.row] + 1j * clouds.y) * np.exp(1j * alpha)
        z = side_of(clouds.sector, geometry) * (geometry.drift_length - clouds.drift)
        measured = {"x": position.real, "y": position.imag, "z": z, "charge": self._gain * clouds.electrons}
        return {f"points.{name}": column.astype(np.float32) for name, column in measured.items()}

    def _last_pad(self, clouds: Clouds) -> Ints:
        last_pad: Ints = np.array(self._geometry.n_pads)[clouds.row] - 1
        return last_pad

    def _pad(self, clouds: Clouds) -> Floats:
        """Side C's pads count against y."""
        last_pad, side = self._last_pad(clouds), side_of(clouds.sector, self._geometry)
        pad: Floats = np.clip(last_pad / 2 + side * clouds.y / self._pad_width[clouds.row], 0, last_pad)
        return pad

    def _qmax(self, clouds: Clouds) -> Floats:
        peak_electrons = clouds.electrons * self._peak_share(clouds.row, clouds.width_y, clouds.width_z)
        return np.minimum(self._gain * peak_electrons, _QMAX_SATURATION)

    def _peak_share(self, row: Ints, width_y: Floats, width_z: Floats) -> Floats:
        """The highest cell's share of the charge: all of a narrow cloud, and the Gaussian's peak for a wide one."""
        in_pads, in_bins = width_y / self._pad_width[row], width_z / self._bin_length
        share: Floats = 1 / np.sqrt((1 + 2 * np.pi * in_pads**2) * (1 + 2 * np.pi * in_bins**2))
        return share
