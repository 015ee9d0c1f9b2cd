"""Where a trail's next cluster is expected: a helix in fixed point, in uncalibrated pads and time bins.

Every parameter is limited at every step, so that no stream can make a product overflow.
"""

from driftline import I64
from driftline.tpc.compression.constants import (
    BEND_GAIN,
    GAIN_BITS,
    GAIN_FIELDS,
    MAX_AGE,
    MIDDLE_PAD,
    MIN_PITCH,
    PAD_WIDTH,
    PER_PAD_WIDTH,
    PER_PAD_WIDTH_BITS,
    PER_PITCH,
    RATE_GAIN,
    ROW_FIELDS,
    ROW_X,
    SLOPE_GAIN,
    TIME_GAIN,
    X_BITS,
    Y_GAIN,
    Model,
)

# y along the pad row and dy/dx have 18 fractional bits, d²y/dx² has 26, and the time and its dt/dx have 16.
X, Y, SLOPE, BEND, DRIFT, RATE, AGE, STEP, LENGTHENING = range(9)
HELIX_FIELDS = 9
SLOPE_BITS, BEND_EXTRA_BITS, TIME_EXTRA_BITS = 18, 8, 10
MAX_STEP, MAX_SLOPE, MAX_BEND, MAX_RATE = 1 << 15, 1 << 21, 1 << 24, 1 << 26
MAX_MISS, MAX_STRETCH = 1 << 24, 1 << 14
YOUNG = 3  # up to this age, the step just taken is the lever arm, however many rows it skipped


def limit(value: int, most: int) -> int:
    return max(min(value, most), 0 - most)


def y_of(model: Model, row: int, pad: int) -> int:
    return int((pad - model.rows[row * ROW_FIELDS + MIDDLE_PAD]) * model.rows[row * ROW_FIELDS + PAD_WIDTH])


def start_helix(helix: I64, model: Model, row: int, pad: int, time: int) -> None:
    """The first guess is a straight line from the beam."""
    helix[X], helix[Y] = model.rows[row * ROW_FIELDS + ROW_X], y_of(model, row, pad)
    helix[SLOPE], helix[BEND] = limit((helix[Y] << X_BITS) // helix[X], MAX_SLOPE), 0
    helix[DRIFT], helix[RATE], helix[AGE] = time << TIME_EXTRA_BITS, 0, 1
    helix[LENGTHENING] = 0


def advance_helix(helix: I64, model: Model, row: int) -> tuple[int, int]:
    """Move to a row, and give the pad and time there."""
    x, slope = model.rows[row * ROW_FIELDS + ROW_X], helix[SLOPE]
    step = limit(x - helix[X], MAX_STEP)
    turn = helix[BEND] * step >> (X_BITS + BEND_EXTRA_BITS)
    # The share by which the path through a row lengthens. On a helix, dt/dx grows by it, and d²y/dx² thrice as fast.
    # Its rate is a step old, so that nothing waits for the division.
    stretch = limit(helix[LENGTHENING] * step >> (X_BITS + BEND_EXTRA_BITS), MAX_STRETCH)
    helix[LENGTHENING] = slope * helix[BEND] // (((1 << 2 * SLOPE_BITS) + slope * slope) >> GAIN_BITS)
    speeding = helix[RATE] * stretch >> GAIN_BITS
    helix[X], helix[STEP] = x, step
    helix[Y] += (2 * slope + turn) * step >> (X_BITS + 1)
    helix[SLOPE] += turn + (3 * turn * stretch >> (GAIN_BITS + 1))
    helix[BEND] += 3 * helix[BEND] * stretch >> GAIN_BITS
    helix[DRIFT] += (2 * helix[RATE] + speeding) * step >> (X_BITS + 1)
    helix[RATE] += speeding
    pads = helix[Y] * model.rows[row * ROW_FIELDS + PER_PAD_WIDTH] >> (PER_PAD_WIDTH_BITS - 1)
    pad = model.rows[row * ROW_FIELDS + MIDDLE_PAD] + ((pads + 1) >> 1)
    return pad, ((helix[DRIFT] >> (TIME_EXTRA_BITS - 1)) + 1) >> 1


def update_helix(helix: I64, model: Model, row: int, pad: int, time: int) -> None:
    gains, per_step = helix[AGE] * GAIN_FIELDS, int(model.rows[row * ROW_FIELDS + PER_PITCH])
    if helix[AGE] < YOUNG:
        per_step = (1 << X_BITS + GAIN_BITS) // max(abs(helix[STEP]), MIN_PITCH)
    per_step = per_step if helix[STEP] >= 0 else 0 - per_step

    y = y_of(model, row, pad)
    miss = limit(y - helix[Y], MAX_MISS)
    tilt = miss * per_step >> GAIN_BITS
    kink = tilt * per_step >> (GAIN_BITS - BEND_EXTRA_BITS)
    helix[Y] = y - miss + (miss * model.gains[gains + Y_GAIN] >> GAIN_BITS)
    helix[SLOPE] = limit(helix[SLOPE] + (tilt * model.gains[gains + SLOPE_GAIN] >> GAIN_BITS), MAX_SLOPE)
    helix[BEND] = limit(helix[BEND] + (kink * model.gains[gains + BEND_GAIN] >> GAIN_BITS), MAX_BEND)

    drift = time << TIME_EXTRA_BITS
    miss = limit(drift - helix[DRIFT], MAX_MISS)
    tilt = miss * per_step >> GAIN_BITS
    helix[DRIFT] = drift - miss + (miss * model.gains[gains + TIME_GAIN] >> GAIN_BITS)
    helix[RATE] = limit(helix[RATE] + (tilt * model.gains[gains + RATE_GAIN] >> GAIN_BITS), MAX_RATE)
    helix[AGE] = min(helix[AGE] + 1, MAX_AGE)
