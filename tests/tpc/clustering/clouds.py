"""Frames of digits from Gaussian clouds, and their clusters."""

import numpy as np

from driftline import Calibration
from driftline.tpc.geometry import preset
from driftline.tpc.simulation.digits import digitise

GEOMETRY = preset("alice-run3")
CLUSTERS_ONLY = {"detector": {"geometry": "alice-run3", "bz": 0.5}, "outputs": ["clusters"]}
CLOUD = {"sector": 20, "row": 7, "pad": 30.3, "time": 100.8, "qtot": 200.0, "sigma_pad": 0.7, "sigma_time": 0.8}


def digits_of(electronics=None, **changes):
    columns = dict(zip(CLOUD, np.broadcast_arrays(*map(np.atleast_1d, (CLOUD | changes).values())), strict=True))
    frame = {f"clusters.{name}": column for name, column in columns.items()}
    return digitise(frame, GEOMETRY, np.random.default_rng(1), **({"noise": 0, "threshold": 2} | (electronics or {})))


def frame_of(**columns):
    given = {"sector": 20, "row": 7} | columns
    return dict(zip((f"digits.{name}" for name in given), np.broadcast_arrays(*given.values()), strict=True))


def joined(*frames):
    return {name: np.concatenate([frame[name] for frame in frames]) for name in frames[0]}


def continuous(time_bins):
    return {"readout": {"mode": "continuous", "time_bins": time_bins}}


async def clusters_of(engine, frame, gain=None, **settings):
    calibration = Calibration("test", {} if gain is None else {"gain": gain})
    result = await engine.run(frame, CLUSTERS_ONLY | settings, calibration=calibration)
    return {name.removeprefix("clusters."): result[name] for name in result if name.startswith("clusters.")}
