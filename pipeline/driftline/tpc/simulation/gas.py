"""What a neon-based drift gas does to a charged particle. Energies and momenta are in GeV, lengths in cm."""

import math

import numpy as np

from driftline.tpc.simulation.particles import ELECTRON_MASS
from driftline.tpc.simulation.records import Floats

RADIATION_LENGTH = 28811.7
DENSITY = 1.025e-3
"""In g/cm³."""
MIN_BETA_GAMMA = 0.05
"""Bethe's formula fails below this speed, where a particle is about to stop."""

_Z_OVER_A = 0.4966
_EXCITATION_ENERGY = 120e-9
_PLASMA_ENERGY = 28.816e-9 * math.sqrt(DENSITY * _Z_OVER_A)
_BETHE_FACTOR = 0.307075e-3 * _Z_OVER_A * DENSITY
# A knock-on electron above this energy leaves the track, and takes its ionisation with it.
_ESCAPE_ENERGY = 10e-6
# Highland's logarithm belongs to the whole scatterer; taken step by step, it would understate the total.
_SCATTERER_LENGTH = 150.0


def energy_loss(momentum: Floats, mass: Floats, charge: Floats) -> Floats:
    """The mean loss per cm."""
    return charge**2 * _bethe(momentum / mass, mass, math.inf)


def ionisation(momentum: Floats, mass: Floats, charge: Floats) -> Floats:
    """The mean ionisation along the track, as a multiple of a minimum-ionising particle's."""
    return charge**2 * _bethe(momentum / mass, mass, _ESCAPE_ENERGY) / _MINIMUM_IONISATION


def scattering_angle(momentum: Floats, mass: Floats, charge: Floats, path: Floats) -> Floats:
    """Highland's RMS deflection in one plane, in radians."""
    beta = momentum / np.hypot(momentum, mass)
    correction = 1 + 0.038 * np.log(_SCATTERER_LENGTH / RADIATION_LENGTH * (charge / beta) ** 2)
    angle: Floats = 0.0136 * np.abs(charge) / (beta * momentum) * np.sqrt(path / RADIATION_LENGTH) * correction
    return angle


def _bethe(beta_gamma: Floats, mass: Floats, transfer_limit: float) -> Floats:
    """The loss per cm of a unit charge, counting only collisions that transfer less than the limit."""
    squared = np.maximum(beta_gamma, MIN_BETA_GAMMA) ** 2
    beta_squared = squared / (1 + squared)
    mass_ratio = ELECTRON_MASS / mass
    largest = 2 * ELECTRON_MASS * squared / (1 + 2 * np.sqrt(1 + squared) * mass_ratio + mass_ratio**2)
    transfer = np.minimum(largest, transfer_limit)
    # The density effect, in its high-energy form; it ends the relativistic rise.
    screening = np.maximum(np.log(squared * (_PLASMA_ENERGY / _EXCITATION_ENERGY) ** 2) - 1, 0)
    logarithm = np.log(2 * ELECTRON_MASS * squared * transfer / _EXCITATION_ENERGY**2)
    loss: Floats = (
        _BETHE_FACTOR / (2 * beta_squared) * (logarithm - beta_squared * (1 + transfer / largest) - screening)
    )
    return loss


_MINIMUM_IONISATION = float(_bethe(np.linspace(2.0, 6.0, 401), np.ones(401), _ESCAPE_ENERGY).min())
