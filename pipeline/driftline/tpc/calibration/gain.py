"""Pad gains."""

from driftline import clamp, f32
from driftline.tpc.layout import Layout, line_of, side_of

DEAD_BELOW = 0.01


def pad_gain(layout: Layout, line: int, pad: int) -> float:
    """1 without a calibration. The pad must exist."""
    gain: float = layout.gain[line * layout.max_pads + pad] if len(layout.gain) > 0 else 1.0
    return gain


def cluster_gain(layout: Layout, line: int, row: int, pad: float) -> float:
    """The gain for a cluster's charge: that of the two pads about its centroid, leaving out a dead one."""
    if len(layout.gain) == 0:
        return 1.0
    last_pad = 2.0 * layout.middle_pad[row]
    place = clamp(pad, 0.0, last_pad)
    share = place - f32(int(place))
    lower, upper = pad_gain(layout, line, int(place)), pad_gain(layout, line, int(min(place + 1.0, last_pad)))
    if min(lower, upper) < DEAD_BELOW:
        return max(lower, upper) if max(lower, upper) >= DEAD_BELOW else 1.0
    return lower + share * (upper - lower)


def is_dead(layout: Layout, sector: int, row: int, y: float) -> bool:
    """Whether the calibration says that the pad at `y` gives no signal."""
    if len(layout.gain) == 0:
        return False
    pad = layout.middle_pad[row] + side_of(layout, sector) * y / layout.pad_width[row]
    nearest = int(clamp(pad + 0.5, 0.0, 2.0 * layout.middle_pad[row]))
    return pad_gain(layout, line_of(layout, 0, sector, row), nearest) < DEAD_BELOW
