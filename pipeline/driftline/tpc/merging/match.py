"""Whether two pieces lie on one helix."""

import numpy as np

from driftline import F32, f32, local_array
from driftline.tpc.cuts import MergingCuts
from driftline.tpc.finding.pieces import Pieces
from driftline.tpc.hits.grid import Hits, drift_of, sector_of
from driftline.tpc.layout import Layout, side_of
from driftline.tpc.model.material import inverse_momentum2, scatter, scattering_per_cm
from driftline.tpc.model.state import COV, PARAMETERS, Q_OVER_PT, STATE_FIELDS, T0, X, Y, Z, cov, load_state, measure
from driftline.tpc.model.transport import can_reach, propagate, retime, rotate

NO_MATCH = 1e9
ELECTRODE_ERROR = 0.3  # cm by which a hit may seem to lie behind the electrode
SUBSTEPS = 4  # enough for scattering to move the track as well as turn it
NEGLIGIBLE_VARIANCE = 1e-12


def inner_sector(pieces: Pieces, piece: int, hits: Hits, n_rows: int) -> int:
    """The frame of a piece's state."""
    return sector_of(hits, pieces.hits[piece * n_rows + pieces.first_row[piece]])


def drift_along(state: F32, x: float, layout: Layout, cuts: MergingCuts) -> bool:
    """Carry a state to `x` with no hits to guide it."""
    if not can_reach(state, layout.bending, x):
        return False
    path = propagate(state, layout.bending, x)
    scatter(state, scattering_per_cm(layout.gas, inverse_momentum2(state), cuts.mass) * abs(path))
    return True


def latest_drift(inner: int, outer: int, pieces: Pieces, hits: Hits, n_rows: int) -> float:
    """That of the two ends at which the pieces would meet."""
    inner_end = pieces.hits[inner * n_rows + pieces.last_row[inner]]
    return max(drift_of(hits, inner_end), drift_of(hits, pieces.hits[outer * n_rows + pieces.first_row[outer]]))


def mismatch(longer: int, shorter: int, pieces: Pieces, hits: Hits, layout: Layout, cuts: MergingCuts) -> float:
    """The chi² of all five parameters, at the shorter piece. The longer one travels, as its curvature is surer."""
    state, other = local_array(STATE_FIELDS, np.float32), local_array(STATE_FIELDS, np.float32)
    load_state(state, pieces.state, longer)
    load_state(other, pieces.state, shorter)
    sector = inner_sector(pieces, longer, hits, layout.n_rows)
    other_sector = inner_sector(pieces, shorter, hits, layout.n_rows)
    # A track steepens on its way out, and turning into the outer piece's frame flattens it, so that is the safer one.
    going_out = pieces.first_row[longer] < pieces.first_row[shorter]
    if not (rotate(state, layout, sector, other_sector) if going_out else rotate(other, layout, other_sector, sector)):
        return NO_MATCH
    for done in range(SUBSTEPS):
        if not drift_along(state, state[X] + (other[X] - state[X]) / f32(SUBSTEPS - done), layout, cuts):
            return NO_MATCH

    chi2 = 0.0
    if layout.is_continuous:
        t0 = other[T0]
        if side_of(layout, sector) != side_of(layout, other_sector):  # a later t0 moves the two apart: one t0 fits
            t0 = 0.5 * (state[T0] + t0 + side_of(layout, sector) * (other[Z] - state[Z]))
            inner, outer = (longer if going_out else shorter), (shorter if going_out else longer)
            beyond = latest_drift(inner, outer, pieces, hits, layout.n_rows) - t0 - layout.drift_length
            chi2 = max(beyond, 0.0) ** 2 / (ELECTRODE_ERROR * ELECTRODE_ERROR + state[cov(Z, Z)])
        retime(state, layout, sector, t0)
        retime(other, layout, other_sector, t0)

    for term in range(COV, X):
        state[term] += other[term]
    state[cov(Y, Y)] += cuts.slack * cuts.slack
    state[cov(Z, Z)] += cuts.slack * cuts.slack
    state[cov(Q_OVER_PT, Q_OVER_PT)] += cuts.momentum_slack * cuts.momentum_slack * state[Q_OVER_PT] * state[Q_OVER_PT]
    for parameter in range(PARAMETERS):  # conditioning on one parameter after another inverts the summed covariance
        chi2 += abs(measure(state, parameter, other[parameter], NEGLIGIBLE_VARIANCE))
    return chi2
