"""The two tables that the track model reads: the pad rows, and its filters' gains. Integers alone make them."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftline import I32, Run
from driftline.tpc.geometry import Geometry

ROW_X, PAD_WIDTH, PER_PAD_WIDTH, MIDDLE_PAD, PER_PITCH = range(5)
ROW_FIELDS = 5
Y_GAIN, SLOPE_GAIN, BEND_GAIN, TIME_GAIN, RATE_GAIN, MEAN_GAIN = range(6)
GAIN_FIELDS = 6

# Fractional bits. With pads in 1/64, y has 18.
X_BITS, PAD_WIDTH_BITS, PER_PAD_WIDTH_BITS, GAIN_BITS = 8, 12, 30, 16
MIN_PITCH, MIN_PAD_WIDTH = 16, 64  # in those units; finer detectors are predicted badly, but nothing overflows
ROW_SLOTS = 256  # any byte is a safe index
MAX_AGE = 63  # clusters, after which the gains stay as they are

# Variances for one row's step, where a cluster's is `UNIT`: of each parameter at the head, and what a step adds.
UNIT = 1 << 48
Y_PRIOR, Y_NOISE = (UNIT, 32 * UNIT, UNIT >> 5), (0, UNIT >> 14, UNIT >> 20)
TIME_PRIOR, TIME_NOISE = (UNIT, 64 * UNIT, 0), (0, UNIT >> 11, 0)


class Model(NamedTuple):
    rows: I32
    """[row][ROW_FIELDS]"""
    gains: I32
    """[age][GAIN_FIELDS], where age counts the clusters before this one."""


def describe_rows(geometry: Geometry) -> NDArray[np.uint16]:
    """What a stream stores of each row: its distance from the one before, its pads' width, and their number."""
    gaps = np.diff(np.rint(np.array(geometry.row_x) * (1 << X_BITS)), prepend=0)
    widths = np.rint(np.array(geometry.pad_width) * (1 << PAD_WIDTH_BITS))
    return np.minimum([gaps, widths, np.array(geometry.n_pads)], np.iinfo(np.uint16).max).astype(np.uint16)


def _row_table(described: NDArray[np.uint16]) -> NDArray[np.int64]:
    gaps, widths, n_pads = np.pad(described.astype(np.int64), ((0, 0), (0, ROW_SLOTS - described.shape[1])), "edge")
    gaps, widths = np.maximum(gaps, MIN_PITCH), np.maximum(widths, MIN_PAD_WIDTH)
    pitch = np.minimum(gaps, np.append(gaps[1:], gaps[-1]))
    per_width, per_pitch = (1 << PER_PAD_WIDTH_BITS) // widths, (1 << X_BITS + GAIN_BITS) // pitch
    return np.stack([gaps.cumsum(), widths, per_width, 32 * (n_pads - 1), per_pitch], axis=1)


def _kalman_gains(prior: tuple[int, ...], noise: tuple[int, ...]) -> NDArray[Any]:
    """Of a parabola that is measured in every row. They do not depend on the data, so no kernel needs a covariance."""
    twice_step = np.array([[2, 2, 1], [0, 2, 2], [0, 0, 2]], object)
    covariance, gains = np.diag(np.array(prior, object)), [np.zeros(3, object)]
    for _ in range(MAX_AGE):
        covariance = twice_step @ covariance @ twice_step.T // 4 + np.diag(np.array(noise, object))
        spread = covariance[0, 0] + UNIT
        gains.append((covariance[0] << GAIN_BITS) // spread)
        covariance = covariance - np.outer(covariance[0], covariance[0]) // spread
    return np.array(gains, np.int32)


@cache
def _gain_table() -> NDArray[Any]:
    y_gains, time_gains = _kalman_gains(Y_PRIOR, Y_NOISE), _kalman_gains(TIME_PRIOR, TIME_NOISE)
    return np.column_stack([y_gains, time_gains[:, :2], (1 << GAIN_BITS) // np.arange(1, MAX_AGE + 2)])


def upload_model(run: Run, described: NDArray[np.uint16]) -> Model:
    return Model(run.upload(_row_table(described).ravel(), np.int32), run.upload(_gain_table().ravel(), np.int32))
