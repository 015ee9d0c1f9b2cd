"""The filter's pieces against plain float64 geometry and matrix algebra."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline.tpc.model.state import COV, STATE_FIELDS, X, Y, measure
from driftline.tpc.model.transport import propagate, rotate

ALPHAS = np.radians([10, 30])
LAYOUT = SimpleNamespace(bending=-1.5e-3, n_wedges=2, cos_alpha=np.cos(ALPHAS), sin_alpha=np.sin(ALPHAS))
LOWER = np.tril_indices(5)

parameters = st.tuples(st.floats(-20, 20), st.floats(-99, 99), st.floats(-0.6, 0.6), st.floats(-1, 1), st.floats(-4, 4))
covariances = st.integers(0, 99).map(lambda seed: np.cov(np.random.default_rng(seed).normal(size=(5, 12))))


def state_of(values, cov):
    state = np.zeros(STATE_FIELDS)
    state[:COV], state[COV:X], state[X] = values, cov[LOWER], 100
    return state


def on_plane(values, angle, x):
    """Where the helix from x = 100 meets the plane at `x` of a frame that is turned by `angle`."""
    y, z, sin_phi, tgl, q_over_pt = values
    start, heading = (100 + 1j * y) * np.exp(-1j * angle), np.arcsin(sin_phi) - angle
    arc = 0.0
    for _ in range(12):
        turn = LAYOUT.bending * q_over_pt * arc
        place = start + arc * np.sinc(turn / 2 / np.pi) * np.exp(1j * (heading + turn / 2))
        arc += (x - place.real) / np.cos(heading + turn)
    return np.array([place.imag, z + tgl * arc, np.sin(heading + turn), tgl, q_over_pt])


def assert_carried(state, values, cov, angle):
    steps = 1e-5 * np.eye(5)
    moved = [on_plane(values + d, angle, state[X]) - on_plane(values - d, angle, state[X]) for d in steps]
    jacobian = np.transpose(moved) / 2e-5
    assert state[:COV] == pytest.approx(on_plane(values, angle, state[X]), abs=1e-5)
    assert state[COV:X] == pytest.approx((jacobian @ cov @ jacobian.T)[LOWER], rel=1e-3, abs=5e-3)


@given(parameters, covariances, st.floats(-10, 10))
def test_propagation(values, cov, dx):
    propagate(state := state_of(values, cov), LAYOUT.bending, 100 + dx)
    assert_carried(state, np.array(values), cov, 0)


@given(parameters, covariances)
def test_rotation(values, cov):
    state = state_of(values, cov)
    assert rotate(state, LAYOUT, 0, 1)
    assert_carried(state, np.array(values), cov, np.radians(20))


@given(parameters, covariances, st.floats(-3, 3))
def test_update(values, cov, residual):
    chi2 = measure(state := state_of(values, cov), Y, values[Y] + residual, 0.3)
    gain = cov[Y] / (cov[Y, Y] + 0.3)
    assert chi2 == pytest.approx(residual**2 / (cov[Y, Y] + 0.3), abs=1e-9)
    assert state[:COV] == pytest.approx(values + gain * residual)
    assert state[COV:X] == pytest.approx((cov - np.outer(gain, cov[Y]))[LOWER])
