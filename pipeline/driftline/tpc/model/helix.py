"""A track's circle, seen from the beam line."""

import math

from driftline import F32
from driftline.tpc.model.state import Q_OVER_PT, SIN_PHI, X, Y, cosine

STRAIGHT = 1e-9  # 1/cm


def closest_approach(state: F32, bending: float) -> tuple[float, float, float]:
    """The distance to the beam line, and the turn and the arc from there to the state.

    The forms stay exact as the track becomes straight.
    """
    sin, cos, curvature = state[SIN_PHI], cosine(state[SIN_PHI]), bending * state[Q_OVER_PT]
    ahead, left = state[X] * cos + state[Y] * sin, state[Y] * cos - state[X] * sin
    # The circle's centre, times the curvature, along and across the track.
    centre_ahead, centre_left = curvature * ahead, 1.0 + curvature * left
    centre = math.sqrt(centre_ahead * centre_ahead + centre_left * centre_left)
    turn = math.atan2(centre_ahead, centre_left)
    distance = (2.0 * left + curvature * (ahead * ahead + left * left)) / (1.0 + centre)
    return distance, turn, turn / curvature if abs(curvature) > STRAIGHT else ahead
