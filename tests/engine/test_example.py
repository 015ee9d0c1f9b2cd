"""The example of a user's own chain."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from driftline import Engine
from tests.support.modules import import_file

EXAMPLE = Path(__file__).parents[2] / "examples" / "calorimeter.py"


def test_it_runs_as_a_script():
    printed = subprocess.run([sys.executable, EXAMPLE], check=True, capture_output=True, text=True).stdout
    assert printed == "4.0 GeV at (3.25, 2.00)\n2.0 GeV at (9.00, 7.00)\n"


async def test_it_finds_what_numpy_does(new_device):
    energy = np.random.default_rng(3).exponential(0.3, (40, 25)).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(energy, 1), (3, 3))
    peaks = (energy == windows.max(axis=(2, 3))) & (energy >= 0.5)
    async with Engine(new_device(), chains=[import_file(EXAMPLE).CHAIN]) as engine:
        result = await engine.run({"towers.energy": energy.ravel()}, {"columns": 25}, "calorimeter")
    assert peaks.sum() > 50
    np.testing.assert_allclose(result["showers.energy"], windows.sum(axis=(2, 3))[peaks], rtol=1e-5)
