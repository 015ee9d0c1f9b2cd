"""`driftline simulate` and `driftline report`."""

import json
import re

import numpy as np

from driftline.tpc.simulation import simulate
from tests.integration.harness import complaint, driftline


async def test_simulate_writes_what_the_library_makes_and_no_stale_calibration(tmp_path):
    flaws = {
        "gain_spread": 0.1,
        "dead_pads": 0.02,
        "drift_velocity_error": -0.01,
        "time_offset": 3,
        "distortion": 1.0,
        "field_variation": 0.03,
    }
    for options, imperfections in (
        ({"table": "digits", "time_bins": 700, "collisions": 2}, flaws),
        ({"events": 2}, {}),
    ):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in (options | imperfections).items()]
        await driftline("simulate", tmp_path, "--collision", "pp", *flags)
        expected = simulate(imperfections=imperfections, **options)
        assert json.loads((tmp_path / "settings.json").read_text()) == expected.settings
        for name in ("frame", "truth", "calibration"):
            with np.load(tmp_path / f"{name}.npz") as written:
                np.testing.assert_equal(dict(written), getattr(expected, name))


async def test_report_judges_a_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    await driftline("simulate", ".", "--multiplicity", 100)
    await driftline("run", "frame.npz", "-s", "settings.json", "-o", "result.npz")
    data = json.loads((await driftline("report", "result.npz", "-t", "truth.npz", "--json", "--min-pt", 0.2)).stdout)
    assert (data["cuts"]["min_pt"], data["vertices"]) == (0.2, None)
    assert data["overall"]["efficiency"] > 0.95
    assert all(0.7 < each["pull"]["width"] < 1.4 for each in data["parameters"].values())
    assert re.search(
        r"\nall +\d+ +(9\d|100)\.\d\d%", (await driftline("report", "result.npz", "-t", "truth.npz")).stdout
    )
    assert "is missing" in complaint(await driftline("report", "truth.npz", "-t", "result.npz"))
    assert "settings.json: " in complaint(await driftline("report", "result.npz", "-t", "settings.json"))
