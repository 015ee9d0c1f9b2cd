"""Moving a state along its helix and from one sector's frame to another's."""

import math

from driftline import F32
from driftline.tpc.layout import Layout, side_of, turn_between
from driftline.tpc.model.state import Q_OVER_PT, SIN_PHI, T0, TGL, X, Y, Z, cosine, shear, stretch

MAX_SIN_PHI = 0.98  # steeper than this, a track runs along the row and leaves no cluster to speak of


def can_reach(state: F32, bending: float, x: float) -> bool:
    """Whether the track gets to `x` before it turns back. False for a state that holds NaN."""
    sin_phi = state[SIN_PHI]
    return bool(max(abs(sin_phi + bending * state[Q_OVER_PT] * (x - state[X])), abs(sin_phi)) < MAX_SIN_PHI)


def propagate(state: F32, bending: float, x: float) -> float:
    """Move to an `x` that the track can reach, and return the path in space, negative when going inward."""
    dx, tgl, curvature = x - state[X], state[TGL], bending * state[Q_OVER_PT]
    sin_before = state[SIN_PHI]
    sin_after = sin_before + curvature * dx
    cos_before, cos_after = cosine(sin_before), cosine(sin_after)
    tan_chord = (sin_before + sin_after) / (cos_before + cos_after)
    dy, chord = dx * tan_chord, dx * math.sqrt(1.0 + tan_chord * tan_chord)
    turn2 = curvature * chord * curvature * chord
    arc = chord * (1.0 + turn2 * (1.0 / 24.0 + turn2 * (3.0 / 640.0)))  # the arcsine's series

    state[X] = x
    state[Y] += dy
    state[Z] += tgl * arc
    state[SIN_PHI] = sin_after

    secants = 1.0 / (cos_before * cos_after)
    sag = 0.5 * bending * chord * chord * cos_before * secants
    shear(state, Y, SIN_PHI, (dx * cos_before + dy * sin_before) * secants)
    shear(state, Y, Q_OVER_PT, sag)
    shear(state, Z, SIN_PHI, tgl * dy * secants)
    shear(state, Z, TGL, arc)
    shear(state, Z, Q_OVER_PT, tgl * sag * (2.0 * sin_before + sin_after) * (1.0 / 3.0))
    shear(state, SIN_PHI, Q_OVER_PT, bending * dx)
    path: float = arc * math.sqrt(1.0 + tgl * tgl)
    return path


def tilt(state: F32, rate: float, path: float) -> None:
    """Change the dip as a radial field does over a path in space. The momentum stays, so pT changes with it."""
    secant2 = 1.0 + state[TGL] * state[TGL]
    change = rate * state[Q_OVER_PT] * path / math.sqrt(secant2)
    state[Q_OVER_PT] *= 1.0 + change * state[TGL] / secant2
    state[TGL] += change


def rotate(state: F32, layout: Layout, sector: int, new_sector: int) -> bool:
    """Express the state in another sector's frame, unless it is too steep there."""
    cos, sin = turn_between(layout, sector, new_sector)
    sin_before, cos_before = state[SIN_PHI], cosine(state[SIN_PHI])
    sin_after, cos_after = sin_before * cos - cos_before * sin, cos_before * cos + sin_before * sin
    if not (cos_after > 0.0 and abs(sin_after) < MAX_SIN_PHI):
        return False
    x, y = state[X], state[Y]
    state[X], state[Y], state[SIN_PHI] = x * cos + y * sin, y * cos - x * sin, sin_after

    # A track displaced in y meets the new frame's plane earlier or later, and so at another z and direction.
    stretch(state, SIN_PHI, cos_after / cos_before)
    shear(state, SIN_PHI, Y, -layout.bending * state[Q_OVER_PT] * sin)
    shear(state, Z, Y, -state[TGL] * sin / cos_after)
    stretch(state, Y, cos_before / cos_after)
    return True


def z_at(state: F32, layout: Layout, sector: int, drift: float) -> float:
    """Where a hit of that drift lies, if it belongs to this track."""
    z: float = side_of(layout, sector) * (layout.drift_length - (drift - state[T0]))
    return z


def drift_at(state: F32, layout: Layout, sector: int) -> float:
    """The drift that the sector would measure for the track's present position."""
    drift: float = layout.drift_length - side_of(layout, sector) * state[Z] + state[T0]
    return drift


def retime(state: F32, layout: Layout, sector: int, t0: float) -> None:
    """Give the track another t0. It keeps its drift, and so moves along z."""
    state[Z] += side_of(layout, sector) * (t0 - state[T0])
    state[T0] = t0
