"""Looking up the maps of distortion and field. Both are linear between their knots, and constant beyond them."""

import math

from driftline import F32, clamp, f32
from driftline.tpc.layout import Layout, side_of
from driftline.tpc.model.state import SIN_PHI, TGL, X, Y, Z, cosine


def knot_below(share: float, n_knots: int) -> tuple[int, float]:
    """For a place that is `share` of the way along an axis, the knot below it and the weight of the next."""
    place = clamp(share, 0.0, 1.0) * f32(n_knots - 1)
    knot = min(int(place), n_knots - 2)
    return knot, place - f32(knot)


def bilinear(values: F32, first: int, stride: int, weight: float, next_stride: int, next_weight: float) -> float:
    low = values[first] + next_weight * (values[first + next_stride] - values[first])
    high = values[first + stride] + next_weight * (values[first + stride + next_stride] - values[first + stride])
    value: float = low + weight * (high - low)
    return value


def trilinear(layout: Layout, first: int, along_x: float, along_y: float, along_drift: float) -> float:
    y_stride = 3 * layout.distortion.n_drift
    inner = bilinear(layout.distortion.shifts, first, y_stride, along_y, 3, along_drift)
    outer = bilinear(
        layout.distortion.shifts, first + layout.distortion.n_y * y_stride, y_stride, along_y, 3, along_drift
    )
    return inner + along_x * (outer - inner)


def distortion_at(layout: Layout, sector: int, x: float, y: float, z: float) -> tuple[float, float, float]:
    """Measured less true x, y and drift, for electrons that set out from a true position."""
    if len(layout.distortion.shifts) == 0:
        return 0.0, 0.0, 0.0
    first_x, last_x = layout.row_x[0], layout.row_x[layout.n_rows - 1]
    knot_x, along_x = knot_below((x - first_x) / (last_x - first_x), layout.distortion.n_x)
    knot_y, along_y = knot_below(0.5 + 0.5 * y / (x * layout.tan_half_wedge), layout.distortion.n_y)
    drift = 1.0 - side_of(layout, sector) * z / layout.drift_length
    knot_drift, along_drift = knot_below(drift, layout.distortion.n_drift)
    column = (sector * layout.distortion.n_x + knot_x) * layout.distortion.n_y + knot_y
    first = 3 * (column * layout.distortion.n_drift + knot_drift)
    return (
        trilinear(layout, first, along_x, along_y, along_drift),
        trilinear(layout, first + 1, along_x, along_y, along_drift),
        trilinear(layout, first + 2, along_x, along_y, along_drift),
    )


def field_at(layout: Layout, radius: float, z: float) -> tuple[float, float]:
    """Bz and Br, as multiples of the nominal field."""
    if len(layout.field.values) == 0:
        return 1.0, 0.0
    knot_r, along_r = knot_below(radius / layout.field.outer_radius, layout.field.n_r)
    knot_z, along_z = knot_below(0.5 + 0.5 * z / layout.drift_length, layout.field.n_z)
    first, stride = 2 * (knot_r * layout.field.n_z + knot_z), 2 * layout.field.n_z
    return (
        bilinear(layout.field.values, first, stride, along_r, 2, along_z),
        bilinear(layout.field.values, first + 1, stride, along_r, 2, along_z),
    )


def bending_at(state: F32, layout: Layout) -> tuple[float, float]:
    """For each unit of q/pT and cm in the xy plane, how the field where the track is turns its azimuth and its tgl.

    A radial field acts on the azimuth by its part along the track, and on the dip by its part across.
    """
    if len(layout.field.values) == 0:
        return layout.bending, 0.0
    x, y, sin, cos, tgl = state[X], state[Y], state[SIN_PHI], cosine(state[SIN_PHI]), state[TGL]
    radius = math.sqrt(x * x + y * y)
    axial, radial = field_at(layout, radius, state[Z])
    along, left = radial * (x * cos + y * sin) / radius, radial * (y * cos - x * sin) / radius
    return layout.bending * (axial - tgl * along), -layout.bending * left * (1.0 + tgl * tgl)
