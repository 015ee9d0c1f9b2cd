"""How well a pad row measures a track that crosses it."""

import math

from driftline import F32, clamp
from driftline.tpc.layout import Layout
from driftline.tpc.model.state import SIN_PHI, TGL, Y, Z, cosine

UNIFORM_VARIANCE = 1 / 12
EDGE_PULL = 0.5  # a centroid's error for each cm that the track lies within the edge region


def slopes(state: F32) -> tuple[float, float]:
    """dy/dx and dz/dx."""
    secant = 1.0 / cosine(state[SIN_PHI])
    return state[SIN_PHI] * secant, state[TGL] * secant


def path_in_row(state: F32, height: float) -> float:
    slope_y, slope_z = slopes(state)
    return height * math.sqrt(1.0 + slope_y * slope_y + slope_z * slope_z)


def inclination_variances(state: F32, height: float) -> tuple[float, float]:
    """The squared RMS length, in y and z, of the piece of track that lies over the row."""
    slope_y, slope_z = slopes(state)
    spread = height * height * UNIFORM_VARIANCE
    return spread * slope_y * slope_y, spread * slope_z * slope_z


def hit_variances(state: F32, layout: Layout, height: float) -> tuple[float, float]:
    """Diffusion averages over the electrons; inclination over the far fewer collisions that freed them."""
    drift = clamp(layout.drift_length - abs(state[Z]), 0.0, layout.drift_length)
    electrons = layout.resolution.electrons_per_cm * path_in_row(state, height)
    floor, diffusion = layout.resolution.floor, layout.resolution.diffusion
    upright = floor * floor + diffusion * diffusion * drift / electrons
    inclined_y, inclined_z = inclination_variances(state, height)
    per_collision = 1.0 / layout.resolution.collisions_per_row
    return upright + inclined_y * per_collision, upright + inclined_z * per_collision


def edge_variance(state: F32, layout: Layout, half_length: float) -> float:
    """What y loses near a row's end, where part of the cluster falls off the pads."""
    edge_width = layout.resolution.edge_width
    pull = EDGE_PULL * clamp(abs(state[Y]) - half_length + edge_width, 0.0, edge_width)
    return pull * pull
