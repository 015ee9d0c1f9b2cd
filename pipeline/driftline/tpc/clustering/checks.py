"""The bins and pads that digits may have. A kernel tests each pad against its own row, which is slow in NumPy."""

import numpy as np

from driftline import I32, Run, atomic_min, f32, kernel
from driftline.errors import FrameError
from driftline.tpc.clustering.tables import Digits
from driftline.tpc.layout import Layout
from driftline.tpc.point_checks import LATEST_DRIFT
from driftline.tpc.settings import TpcSettings

MAX_TRIGGERED_BINS = 65_000  # so that the stamps of all events fit a word
CHUNK = 1024


def frame_bins(settings: TpcSettings) -> int:
    """The number of time bins in which a frame, or each of its events, may have digits."""
    geometry = settings.detector.geometry
    assert geometry.drift_per_bin is not None
    last = round(LATEST_DRIFT * geometry.drift_length / geometry.drift_per_bin)
    return settings.readout.time_bins or min(last + 1, MAX_TRIGGERED_BINS)


@kernel
def find_stray_pad(chunk: int, digits: Digits, layout: Layout, first_stray: I32) -> None:
    for digit in range(chunk * CHUNK, min((chunk + 1) * CHUNK, len(digits.row))):
        if f32(digits.pad[digit]) > 2.0 * layout.middle_pad[digits.row[digit]]:
            atomic_min(first_stray, 0, digit)
            break


async def refuse_stray_pads(run: Run, digits: Digits, layout: Layout) -> None:
    count = len(digits.row)
    first_stray = run.upload([count], np.int32)
    run.launch(find_stray_pad, -(-count // CHUNK), digits, layout, first_stray)
    if (stray := await run.count(first_stray)) < count:
        pad = await run.count(digits.pad.part(stray, stray + 1))
        message = f"digits.pad is {pad} in row {stray}, but lies beyond the last pad of its pad row in this geometry"
        raise FrameError(message, column="digits.pad", row=stray)
