"""The whole TPC chain on the CUDA device, wholly and in part, against the CPU."""

import numpy as np
import pytest

from driftline import Calibration, Debug, Engine
from driftline.tpc import CHAIN
from driftline.tpc.simulation import simulate
from tests.support.ptx_device import PtxDevice

pytestmark = pytest.mark.ptx

STEPS = [step.name for step in CHAIN.steps if not step.cpu_only]


def tracks_of(result):
    return {tuple(hits) for hits in np.split(result["hits.cluster"], np.cumsum(result["tracks.n_hits"])[:-1])}


@pytest.fixture(scope="module")
async def job():
    """The arguments of `Engine.run`, and the tracks that the CPU finds."""
    event = simulate("pbpb", seed=7, multiplicity=500)
    frame, calibration = event.frame, Calibration("", event.calibration)
    async with Engine("cpu") as engine:
        return (
            (frame, event.settings),
            calibration,
            tracks_of(await engine.run(frame, event.settings, calibration=calibration)),
        )


@pytest.mark.parametrize("gpu_steps", [STEPS, STEPS[::2], STEPS[1::2]], ids=["all", "even", "odd"])
async def test_tracks_have_the_same_hits_as_on_the_cpu(job, gpu_steps):
    arguments, calibration, expected = job
    async with Engine(PtxDevice(), gpu_steps=gpu_steps, debug=Debug(poison=True)) as engine:
        result = await engine.run(*arguments, calibration=calibration)
    found = tracks_of(result)
    assert len(expected) > 1000
    assert len(found & expected) >= 0.999 * max(len(found), len(expected))
    assert all((step.device == "cuda:0") == (step.name in gpu_steps) for step in result.timing.steps[1:-1])
