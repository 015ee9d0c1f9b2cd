"""From clouds of charge to what the electronics send: a charge for each pad and time bin that passes a threshold."""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftline.tpc.geometry import Geometry
from driftline.tpc.simulation.records import Columns, Floats, Ints

_REACH = 3.5  # standard deviations of a cloud that are sampled
_CLOUDS_AT_ONCE = 50_000
_TRIGGERED_WINDOW = 1.1  # drift lengths
_DEVIATES = np.linspace(-6, 6, 2401)
_SHARE_BELOW = np.array([NormalDist().cdf(deviate) for deviate in _DEVIATES])


def digitise(
    frame: Mapping[str, NDArray[Any]],
    geometry: Geometry,
    rng: np.random.Generator,
    *,
    time_bins: int | None = None,
    gain: NDArray[Any] | None = None,
    noise: float = 0.6,
    threshold: float = 2.5,
    saturation: float = 1023.0,
) -> Columns:
    """The `digits` of a frame of `clusters`, in order of event, sector, time, row and pad.

    Each cluster is a Gaussian cloud of `qtot` with the widths `sigma_pad` and `sigma_time`. Overlaps add up, so the
    clusters should not have been merged, nor scaled by `gain`, which is [sector, row, pad] with 0 for a dead pad.
    `time_bins` is the length of a continuous frame. `noise` is the RMS of every cell, in ADC counts like the rest.
    """
    if geometry.n_pads is None or geometry.drift_per_bin is None:
        raise ValueError("digits need a geometry with n_pads, pad_width and drift_per_bin")
    clouds = {name.removeprefix("clusters."): column for name, column in frame.items()}
    n_pads = np.array(geometry.n_pads)
    events, rank = np.unique(clouds.get("event", np.zeros(len(clouds["row"]), int)), return_inverse=True)
    n_bins = time_bins or math.ceil(_TRIGGERED_WINDOW * geometry.drift_length / geometry.drift_per_bin)
    n_events = len(events) if "event" in clouds else 1
    shape = (n_events, 2 * geometry.sectors_per_side, n_bins, len(n_pads), int(n_pads.max()))

    parts = [slice(start, start + _CLOUDS_AT_ONCE) for start in range(0, max(len(rank), 1), _CLOUDS_AT_ONCE)]
    samples = [_sample({name: column[part] for name, column in clouds.items()}, rank[part], shape) for part in parts]
    cells, signal = _add_up(*map(np.concatenate, zip(*samples, strict=True)))
    noisy, noise_charge = _noise_alone(math.prod(shape), cells, noise, threshold, rng)
    cells, has_signal = np.concatenate([cells, noisy]), slice(len(signal))

    event, sector, time, row, pad = np.unravel_index(cells, shape)
    pad_gain = np.ones(len(cells)) if gain is None else gain[sector, row, pad]
    charge = np.concatenate([signal * pad_gain[has_signal] + rng.normal(0, noise, len(signal)), noise_charge])
    kept = np.flatnonzero((charge >= threshold) & (pad_gain > 0) & (pad < n_pads[row]))
    kept = kept[np.argsort(cells[kept], kind="stable")]
    return {
        "digits.sector": sector[kept].astype(np.uint8),
        "digits.row": row[kept].astype(np.uint8),
        "digits.pad": pad[kept].astype(np.uint16),
        "digits.time": time[kept].astype(np.uint32),
        "digits.charge": np.minimum(charge[kept], saturation).astype(np.float32),
    } | ({"digits.event": events[event[kept]]} if "event" in clouds else {})


def _sample(clouds: Columns, event: Ints, shape: tuple[int, ...]) -> tuple[Ints, Floats]:
    """The cells that the clouds reach, as indices into `shape`, and the charge in each."""
    cloud, pad, pad_share = _spread(clouds["pad"], clouds["sigma_pad"], shape[4])
    column, time, time_share = _spread(clouds["time"][cloud], clouds["sigma_time"][cloud], shape[2])
    cloud = cloud[column]
    cells = np.ravel_multi_index(
        (event[cloud], clouds["sector"][cloud], time, clouds["row"][cloud], pad[column]), shape
    )
    return _add_up(np.asarray(cells), clouds["qtot"][cloud] * pad_share[column] * time_share)


def _spread(centre: Floats, width: Floats, n_cells: int) -> tuple[Ints, Ints, Floats]:
    """Along one axis, for each cell that a cloud reaches: the cloud, the cell, and its share of the charge."""
    first = np.maximum(np.rint(centre - _REACH * width), 0).astype(np.int64)
    counts = np.maximum(np.minimum(np.rint(centre + _REACH * width), n_cells - 1).astype(np.int64) + 1 - first, 0)
    cloud = np.repeat(np.arange(len(centre)), counts)
    cell = np.arange(len(cloud)) + np.repeat(first - (np.cumsum(counts) - counts), counts)
    edges = (cell - centre[cloud] + [[-0.5], [0.5]]) / np.maximum(width[cloud], 1e-6)
    lower, upper = np.interp(edges, _DEVIATES, _SHARE_BELOW)
    return cloud, cell, upper - lower


def _add_up(cells: Ints, charge: Floats) -> tuple[Ints, Floats]:
    distinct, which = np.unique(cells, return_inverse=True)
    return distinct, np.bincount(which, charge).astype(np.float64)


def _noise_alone(
    n_cells: int, taken: Ints, noise: float, threshold: float, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """The cells without a signal in which noise passes the threshold. The others are never drawn."""
    if noise == 0:
        return np.empty(0, np.int64), np.empty(0)
    share = NormalDist(0, noise).cdf(-threshold)
    cells = np.setdiff1d(rng.integers(n_cells, size=rng.poisson(share * n_cells)), taken)
    return cells, -noise * np.interp(rng.uniform(0, share, len(cells)), _SHARE_BELOW, _DEVIATES)
