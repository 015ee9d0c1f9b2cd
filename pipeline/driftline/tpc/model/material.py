"""Multiple scattering and energy loss in the gas, after the PDG's review "Passage of particles through matter"."""

import math

from driftline import F32, clamp
from driftline.tpc.model.state import Q_OVER_PT, SIN_PHI, TGL, cov, variance
from driftline.tpc.settings import Gas

SCATTERING_SCALE = 0.0136  # GeV/c
BETHE_K = 0.307075e-3  # GeV cm²/mol
ELECTRON_MASS_EV = 510_999.0
STRAGGLING_LENGTH = 20.0  # cm over which the loss is as uncertain as it is large, mostly as the mass is unknown
MIN_MOMENTUM, MAX_MOMENTUM = 0.02, 1000.0  # GeV/c; beyond these the formulas are held constant
MAX_LOSS = 0.3  # share of the momentum lost in one step
PLATEAU_BETA_GAMMA2 = 1e4  # the density effect ends the relativistic rise about here


def inverse_momentum2(state: F32) -> float:
    """The mean of 1/p² over the state's uncertainty. With no field, that is the prior which the track began with."""
    q_over_pt, tgl = state[Q_OVER_PT], state[TGL]
    expected = (q_over_pt * q_over_pt + variance(state, Q_OVER_PT)) / (1.0 + tgl * tgl)
    return clamp(expected, 1.0 / (MAX_MOMENTUM * MAX_MOMENTUM), 1.0 / (MIN_MOMENTUM * MIN_MOMENTUM))


def scattering_per_cm(gas: Gas, inverse_p2: float, mass: float) -> float:
    """The variance of a projected angle. Highland's logarithm is left out, so that steps add up."""
    return SCATTERING_SCALE * SCATTERING_SCALE / gas.radiation_length * inverse_p2 * (1.0 + mass * mass * inverse_p2)


def momentum_loss_per_cm(gas: Gas, inverse_p2: float, mass: float) -> float:
    """The share of its momentum that a particle loses, from Bethe's formula for a mass well above the electron's."""
    beta_gamma2 = 1.0 / (mass * mass * inverse_p2)
    beta2 = beta_gamma2 / (1.0 + beta_gamma2)
    logarithm = math.log(2.0 * ELECTRON_MASS_EV * min(beta_gamma2, PLATEAU_BETA_GAMMA2) / gas.excitation_energy)
    energy_loss = BETHE_K * gas.z_over_a * gas.density * max(logarithm - beta2, 0.0) / beta2
    return energy_loss * math.sqrt(inverse_p2 / beta2)


def scatter(state: F32, angle2: float) -> None:
    """Add a deflection with that variance in each of two planes."""
    sin_phi, tgl, q_over_pt = state[SIN_PHI], state[TGL], state[Q_OVER_PT]
    secant2 = 1.0 + tgl * tgl
    state[cov(SIN_PHI, SIN_PHI)] += angle2 * secant2 * (1.0 - sin_phi * sin_phi)
    state[cov(TGL, TGL)] += angle2 * secant2 * secant2
    state[cov(TGL, Q_OVER_PT)] += angle2 * secant2 * tgl * q_over_pt
    state[cov(Q_OVER_PT, Q_OVER_PT)] += angle2 * tgl * q_over_pt * tgl * q_over_pt


def lose_momentum(state: F32, loss_per_cm: float, path: float) -> None:
    """Going inward, the path is negative and the track regains what it lost."""
    rise_per_cm = state[Q_OVER_PT] * loss_per_cm
    state[Q_OVER_PT] *= 1.0 + clamp(loss_per_cm * path, -MAX_LOSS, MAX_LOSS)
    state[cov(Q_OVER_PT, Q_OVER_PT)] += rise_per_cm * rise_per_cm * STRAGGLING_LENGTH * abs(path)
