"""A track's state at one x of a sector frame, and the linear algebra on its covariance.

A state is an array indexed by the constants below. Its helpers have no branches that a vector unit cannot mask.
"""

import math

from driftline import F32

Y, Z, SIN_PHI, TGL, Q_OVER_PT = range(5)
PARAMETERS = 5
COV = 5  # the lower triangle starts here
COV_TERMS = 15
X = 20
T0 = 21  # the collision's time, as cm of drift
STATE_FIELDS = 22

MIN_COS_PHI2 = 1e-4
NO_MEASUREMENT = float(1 << 60)  # an error² that leaves the state as it is; exactly, as it is a power of two


def cov(first: int, second: int) -> int:
    """The index of two parameters' covariance."""
    larger = max(first, second)
    return COV + (larger * (larger + 1) >> 1) + min(first, second)


def variance(state: F32, parameter: int) -> float:
    value: float = state[cov(parameter, parameter)]
    return value


def cosine(sine: float) -> float:
    square = 1.0 - sine * sine
    return math.sqrt(square if square > MIN_COS_PHI2 else MIN_COS_PHI2)


def copy_state(target: F32, source: F32) -> None:
    for field in range(STATE_FIELDS):
        target[field] = source[field]


def load_state(state: F32, table: F32, track: int) -> None:
    for field in range(STATE_FIELDS):
        state[field] = table[track * STATE_FIELDS + field]


def store_state(table: F32, track: int, state: F32) -> None:
    for field in range(STATE_FIELDS):
        table[track * STATE_FIELDS + field] = state[field]


def shear(state: F32, target: int, source: int, factor: float) -> None:
    """Carry the covariance through `target += factor * source`. A Jacobian is a product of shears and stretches."""
    state[cov(target, target)] += factor * (2.0 * state[cov(target, source)] + factor * variance(state, source))
    for other in range(PARAMETERS):
        if other != target:
            state[cov(target, other)] += factor * state[cov(source, other)]


def stretch(state: F32, target: int, factor: float) -> None:
    """Carry the covariance through `target *= factor`."""
    state[cov(target, target)] *= factor
    for other in range(PARAMETERS):
        state[cov(target, other)] *= factor


def forget(state: F32, factor: float, has_field: bool) -> None:
    """Widen the errors and drop their correlations, so that the same hits can be filtered again."""
    if not has_field:  # the hits told nothing of the momentum
        state[cov(Q_OVER_PT, Q_OVER_PT)] /= factor
    for first in range(PARAMETERS):
        for second in range(PARAMETERS):
            if second <= first:
                state[cov(first, second)] *= factor if first == second else 0.0


def measure(state: F32, measured: int, value: float, error2: float) -> float:
    """Update with a measurement of one parameter, and return the chi² that it adds."""
    residual = value - state[measured]
    weight = 1.0 / (variance(state, measured) + error2)
    for first in range(PARAMETERS):
        gain = state[cov(first, measured)] * weight
        state[first] += gain * residual
        for second in range(PARAMETERS):
            if second <= first and first != measured and second != measured:
                state[cov(first, second)] -= gain * state[cov(second, measured)]
    # As a product, this column cannot turn negative in float32, which the usual difference can.
    for other in range(PARAMETERS):
        state[cov(other, measured)] *= error2 * weight
    chi2: float = residual * residual * weight
    return chi2
