"""The arithmetic of the fit at one hit. It runs on all lanes of a group at once, so it touches floats alone."""

from driftline import F32, clamp
from driftline.tpc.cuts import FitCuts
from driftline.tpc.layout import Layout
from driftline.tpc.model.errors import edge_variance, hit_variances, inclination_variances, path_in_row
from driftline.tpc.model.material import lose_momentum, scatter
from driftline.tpc.model.state import NO_MEASUREMENT, SIN_PHI, X, Y, Z, measure, variance
from driftline.tpc.model.transport import MAX_SIN_PHI, can_reach, propagate, tilt

# A probe's fields. The hit in hand:
USABLE, HIT_X, HIT_Y, HIT_Z, ROW_HEIGHT, ROW_HALF_LENGTH, WIDTH_Y2, WIDTH_Z2, ERROR_Y2, ERROR_Z2, PATH_IN_ROW = range(
    11
)
# Where the hits further in put the track, as found on the way out:
INNER_Y, INNER_Z, INNER_Y2, INNER_Z2 = range(11, 15)
# What holds for the whole track:
SCATTERING, LOSS, USUAL_WIDTH_Y2, USUAL_WIDTH_Z2, SCALE_Y, SCALE_Z, CHI2_Y, CHI2_Z, N_FILTERED = range(15, 24)
# The field at the track, and the distortion at the hit before:
BENDING, TILTING, SHIFT_X, SHIFT_Y, SHIFT_DRIFT = range(24, 29)
PROBE_FIELDS = 29

STEEPEST = MAX_SIN_PHI - 0.001
NARROWING_RATE, WIDENING_RATE = 0.5, 0.1
TRUSTED_CHI2 = 6.0  # in one coordinate; on the way out, a hit beyond this pulls no harder than one at it


def overlap_variance(probe: F32, usual: int, width2: float, inclined2: float, cuts: FitCuts) -> float:
    """Two equal clouds that merge move the centroid by as much as they add to the RMS width.

    The usual width follows the track's clusters, quickly down and slowly up, so overlaps leave it as it is.
    """
    excess = max(width2 - inclined2, 0.0) - probe[usual]
    unusual = excess - cuts.width_tolerance * (probe[usual] + inclined2)
    probe[usual] += excess * (WIDENING_RATE if excess > 0.0 else NARROWING_RATE) * probe[USABLE]
    return cuts.overlap_weight * unusual if unusual > 0.0 else 0.0


def fly_to(state: F32, probe: F32, x: float) -> bool:
    """Move through the gas and the field to `x`, or stay if the track turns back before it."""
    reached, here = can_reach(state, probe[BENDING], x), state[X]
    path = propagate(state, probe[BENDING], x if reached else here)
    tilt(state, probe[TILTING], path)
    scatter(state, probe[SCATTERING] * abs(path))
    lose_momentum(state, probe[LOSS], path)
    return reached


def advance(state: F32, probe: F32, layout: Layout, cuts: FitCuts) -> None:
    """Move through the gas to the hit, and work out its errors. A lane without a usable hit stays where it is."""
    state[SIN_PHI] = clamp(state[SIN_PHI], -STEEPEST, STEEPEST)  # one bad update must not strand the track
    there, here, usable = probe[HIT_X], state[X], probe[USABLE]  # a choice between two loads would not vectorise
    usable *= 1.0 if fly_to(state, probe, there if usable > 0.0 else here) else 0.0

    height = probe[ROW_HEIGHT]
    error_y2, error_z2 = hit_variances(state, layout, height)
    inclined_y2, inclined_z2 = inclination_variances(state, height)
    probe[USABLE], probe[PATH_IN_ROW] = usable, path_in_row(state, height)
    overlap_y2 = overlap_variance(probe, USUAL_WIDTH_Y2, probe[WIDTH_Y2], inclined_y2, cuts)
    overlap_z2 = overlap_variance(probe, USUAL_WIDTH_Z2, probe[WIDTH_Z2], inclined_z2, cuts)
    overlap_y2 += edge_variance(state, layout, probe[ROW_HALF_LENGTH])
    probe[ERROR_Y2], probe[ERROR_Z2] = probe[SCALE_Y] * error_y2 + overlap_y2, probe[SCALE_Z] * error_z2 + overlap_z2


def measure_warily(state: F32, measured: int, value: float, error2: float) -> float:
    """Update without letting an outlier drag the track off, and return a chi² that is capped likewise."""
    residual = value - state[measured]
    needed = residual * residual * (1.0 / TRUSTED_CHI2) - variance(state, measured)
    return measure(state, measured, value, needed if needed > error2 else error2)


def filter_hit(state: F32, probe: F32) -> None:
    """A lane with no usable hit is told where it is, with an error that leaves it as it is: no lane takes a branch."""
    usable, here_y, here_z, hit_y, hit_z = probe[USABLE] > 0.0, state[Y], state[Z], probe[HIT_Y], probe[HIT_Z]
    error_y2, error_z2 = probe[ERROR_Y2], probe[ERROR_Z2]
    probe[CHI2_Y] += measure_warily(state, Y, hit_y if usable else here_y, error_y2 if usable else NO_MEASUREMENT)
    probe[CHI2_Z] += measure_warily(state, Z, hit_z if usable else here_z, error_z2 if usable else NO_MEASUREMENT)
    probe[N_FILTERED] += probe[USABLE]


def filter_outward(state: F32, probe: F32) -> None:
    probe[INNER_Y], probe[INNER_Y2] = state[Y], variance(state, Y)
    probe[INNER_Z], probe[INNER_Z2] = state[Z], variance(state, Z)
    filter_hit(state, probe)


def two_sided_chi2(state: F32, measured: int, inner: float, inner2: float, value: float, error2: float) -> float:
    """A hit against the weighted mean of two predictions, from the hits on each side, neither of which used it."""
    outer2 = variance(state, measured)
    share = outer2 / (outer2 + inner2)
    residual = value - state[measured] - share * (inner - state[measured])
    chi2: float = residual * residual / (error2 + share * inner2)
    return chi2


def filter_inward(state: F32, probe: F32, cuts: FitCuts) -> None:
    """Afterwards, USABLE says whether the hit was accepted."""
    chi2 = two_sided_chi2(state, Y, probe[INNER_Y], probe[INNER_Y2], probe[HIT_Y], probe[ERROR_Y2])
    chi2 += two_sided_chi2(state, Z, probe[INNER_Z], probe[INNER_Z2], probe[HIT_Z], probe[ERROR_Z2])
    probe[USABLE] *= 1.0 if chi2 < cuts.outlier_chi2 else 0.0
    filter_hit(state, probe)
