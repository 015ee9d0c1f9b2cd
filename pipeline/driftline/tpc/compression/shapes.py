"""What charges and widths a cluster is expected to have, given those before it."""

from driftline import I64
from driftline.tpc.compression.codes import code_of, value_of
from driftline.tpc.compression.constants import GAIN_BITS, GAIN_FIELDS, MAX_AGE, MEAN_GAIN, Model
from driftline.tpc.compression.helix import limit
from driftline.tpc.compression.records import Extent

# Running means of three codes, and fading sums of qtot and of qmax times both widths, which go together.
MEAN_QTOT, MEAN_SIGMA_PAD, MEAN_SIGMA_TIME, SUM_QTOT, SUM_VOLUME = range(5)
SHAPE_FIELDS = 5
MEAN_BITS, FADING_BITS = 8, 4
QTOT_MEMORY, WIDTH_MEMORY = 11, 4  # the age at which a mean starts to forget
WIDTH_PULL = 2 << MEAN_BITS  # overlapping clusters are far wider, and say nothing of the next
LARGEST_CHARGE, LARGEST_AREA = 1 << 16, 1 << 14  # larger ones count as these, so that products fit


def start_shape(shape: I64, qtot: int, sigma_pad: int, sigma_time: int) -> None:
    shape[MEAN_QTOT] = qtot << MEAN_BITS
    shape[MEAN_SIGMA_PAD], shape[MEAN_SIGMA_TIME] = sigma_pad << MEAN_BITS, sigma_time << MEAN_BITS
    shape[SUM_QTOT], shape[SUM_VOLUME] = 0, 0


def expected_code(shape: I64, mean: int) -> int:
    return int((shape[mean] + (1 << MEAN_BITS - 1)) >> MEAN_BITS)


def update_mean(shape: I64, mean: int, code: int, model: Model, age: int, pull: int) -> None:
    gain = model.gains[min(age, MAX_AGE) * GAIN_FIELDS + MEAN_GAIN]
    shape[mean] += limit((code << MEAN_BITS) - shape[mean], pull) * gain >> GAIN_BITS


def update_means(shape: I64, model: Model, age: int, qtot: int, sigma_pad: int, sigma_time: int) -> None:
    """The Landau tail may pull the mean charge only so far."""
    update_mean(shape, MEAN_QTOT, qtot, model, min(age, QTOT_MEMORY), (shape[MEAN_QTOT] >> 1) + (1 << MEAN_BITS))
    update_mean(shape, MEAN_SIGMA_PAD, sigma_pad, model, min(age, WIDTH_MEMORY), WIDTH_PULL)
    update_mean(shape, MEAN_SIGMA_TIME, sigma_time, model, min(age, WIDTH_MEMORY), WIDTH_PULL)


def charge_of(code: int, extent: Extent) -> int:
    return min(value_of(code, extent.charge_bits), LARGEST_CHARGE)


def area_of(sigma_pad: int, sigma_time: int, extent: Extent) -> int:
    pad_width, time_width = value_of(sigma_pad, extent.width_bits), value_of(sigma_time, extent.width_bits)
    return min(max(pad_width, 1) * max(time_width, 1), LARGEST_AREA)


def expected_qmax(shape: I64, charge: int, area: int, extent: Extent) -> int:
    spread = shape[SUM_QTOT] * area + 1
    peak = (charge * shape[SUM_VOLUME] + (spread >> 1)) // spread
    return code_of(min(peak, LARGEST_CHARGE), extent.charge_bits)


def update_sums(shape: I64, charge: int, area: int, qmax: int, extent: Extent) -> None:
    shape[SUM_QTOT] += (charge << FADING_BITS) - (shape[SUM_QTOT] >> FADING_BITS)
    shape[SUM_VOLUME] += (charge_of(qmax, extent) * area << FADING_BITS) - (shape[SUM_VOLUME] >> FADING_BITS)
