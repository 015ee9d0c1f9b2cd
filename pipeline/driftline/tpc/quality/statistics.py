"""Figures that a few wild fits cannot spoil. What cannot be measured is NaN."""

import math
from dataclasses import dataclass
from typing import SupportsFloat

import numpy as np

from driftline.tpc.quality.columns import Floats


@dataclass(frozen=True)
class Spread:
    """Of the finite ones among some values."""

    n: int
    median: float
    width: float
    """Half the central 68 % interval: the standard deviation of a Gaussian core."""


def spread(values: Floats) -> Spread:
    values = values[np.isfinite(values)]
    if len(values) == 0:
        return Spread(0, math.nan, math.nan)
    low, median, high = np.percentile(values, [15.87, 50, 84.13])
    return Spread(len(values), float(median), float(high - low) / 2 if len(values) > 1 else math.nan)


def ratio(part: SupportsFloat, whole: SupportsFloat) -> float:
    return float(part) / float(whole) if whole else math.nan
