"""The arithmetic of one step along a road. It runs on all lanes of a group at once, so it touches floats alone."""

import math

from driftline import F32, clamp, f32, float_bits
from driftline.tpc.cuts import FindingCuts
from driftline.tpc.layout import Layout
from driftline.tpc.model.errors import edge_variance, hit_variances, slopes
from driftline.tpc.model.material import inverse_momentum2, scatter, scattering_per_cm
from driftline.tpc.model.state import NO_MEASUREMENT, STATE_FIELDS, Y, Z, measure, variance
from driftline.tpc.model.transport import can_reach, propagate

# A road's fields. The row ahead, and what is expected there:
ROW_X, ROW_HEIGHT, ROW_HALF_LENGTH, REACHED, SLOPE_Y, SLOPE_Z = range(6)
ERROR_Y2, ERROR_Z2, WEIGHT_Y, WEIGHT_Z, REACH_Z = range(6, 11)
# Where the pads would see the track, and how far from there the hit was found:
SEEN_Y, SEEN_DRIFT, HAS_HIT, OFF_Y, OFF_Z = range(11, 16)
SCORE, BEST_SCORE = range(16, 18)
ROAD_FIELDS = 18

ANY_CHANGE = 1e30
TAU2 = 39.478  # (2 pi)²
LOG_PER_BIT = 0.6931472 / (1 << 23)
BITS_OF_ONE = 127 << 23


def rough_log(value: float) -> float:
    """Within 0.06 of the logarithm, from the float's exponent and mantissa; `math.log` would not vectorise."""
    return f32(float_bits(value)) * LOG_PER_BIT - f32(BITS_OF_ONE) * LOG_PER_BIT


def predict(state: F32, road: F32, layout: Layout, cuts: FindingCuts) -> None:
    """Move to the row ahead, and work out how far from the track its hit may lie."""
    reached = can_reach(state, layout.bending, road[ROW_X])
    path = propagate(state, layout.bending, road[ROW_X])
    scatter(state, scattering_per_cm(layout.gas, inverse_momentum2(state), cuts.mass) * abs(path))
    error_y2, error_z2 = hit_variances(state, layout, road[ROW_HEIGHT])
    road[SLOPE_Y], road[SLOPE_Z] = slopes(state)
    is_sure = variance(state, Y) + variance(state, Z) < cuts.max_road * cuts.max_road
    road[REACHED] = 1.0 if reached & is_sure else 0.0
    road[ERROR_Y2], road[ERROR_Z2] = error_y2 + cuts.slack * cuts.slack, error_z2 + cuts.slack * cuts.slack
    width_y2, width_z2 = road[ERROR_Y2] + variance(state, Y), road[ERROR_Z2] + variance(state, Z)
    road[WEIGHT_Y], road[WEIGHT_Z], road[REACH_Z] = 1.0 / width_y2, 1.0 / width_z2, math.sqrt(cuts.gate_chi2 * width_z2)
    road[ERROR_Y2] += edge_variance(state, layout, road[ROW_HALF_LENGTH])  # a wider road would only let strays in


def absorb(state: F32, best_state: F32, road: F32, cuts: FindingCuts) -> None:
    """Filter the hit, if there is one. The state at the best score is kept, since what follows it may be chance."""
    has_hit, off_y, off_z = road[HAS_HIT] > 0.0, road[OFF_Y], road[OFF_Z]
    chi2 = off_y * off_y * road[WEIGHT_Y] + off_z * off_z * road[WEIGHT_Z]
    distrust = chi2 / cuts.trusted_chi2 if chi2 > cuts.trusted_chi2 else 1.0
    hit_y, hit_z = state[Y] + (off_y if has_hit else 0.0), state[Z] + (off_z if has_hit else 0.0)
    error_y2, error_z2 = road[ERROR_Y2] * distrust, road[ERROR_Z2] * distrust
    measure(state, Y, hit_y, error_y2 if has_hit else NO_MEASUREMENT)
    measure(state, Z, hit_z, error_z2 if has_hit else NO_MEASUREMENT)
    against_chance = rough_log(road[WEIGHT_Y] * road[WEIGHT_Z] * (1.0 / (TAU2 * cuts.background * cuts.background)))
    # Residuals have tails, so beyond the trusted chi² a hit's cost grows only with the logarithm.
    cost = 0.5 * (chi2 / distrust + cuts.trusted_chi2 * rough_log(distrust) - against_chance)
    score, best = road[SCORE] - (cost if has_hit else 0.0), road[BEST_SCORE]
    is_best = has_hit & (score >= best)
    road[SCORE], road[BEST_SCORE] = score, (score if is_best else best)
    leeway = f32(int(is_best)) * ANY_CHANGE  # a choice would become a masked store, which AMD's AVX2 does slowly
    for field in range(STATE_FIELDS):
        best_state[field] = clamp(state[field], best_state[field] - leeway, best_state[field] + leeway)
