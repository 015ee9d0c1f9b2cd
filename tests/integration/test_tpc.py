"""The service and the commands with the built-in chain."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from driftline.frames.npz import read_npz
from driftline.tpc.quality import score
from driftline.tpc.simulation import simulate
from tests.integration.harness import columns_of, driftline, form, problem_of, serving


@pytest.fixture(scope="module")
async def server(tmp_path_factory):
    async with serving(tmp_path_factory.mktemp("tpc")) as server:
        yield server


@pytest.fixture(scope="module")
def event():
    return simulate("pp", seed=1, multiplicity=30)


async def test_tracks_are_found_by_either_call(server, event):
    response = await server.http.post("/v1/run", **form(event.frame, event.settings))
    assert score(event.truth, columns_of(response)).efficiency > 0.9
    await server.ended(job := await server.submit(form(event.frame, event.settings)))
    assert (await server.http.get(f"{job}/result")).content == response.content


async def test_an_empty_frame_gives_empty_tables(server, event):
    empty = {name: column[:0] for name, column in event.frame.items()}
    result = columns_of(await server.http.post("/v1/run", **form(empty, event.settings)))
    assert result["tracks.cov"].shape == (0, 15)
    assert not any(len(column) for name, column in result.items() if name != "meta.json")


@pytest.mark.parametrize(("name", "value"), [("sector", 36), ("row", 152), ("pad", 500), ("pad", -9), ("time", np.nan)])
async def test_the_first_bad_row_is_named(server, event, name, value):
    column = event.frame[key := f"clusters.{name}"].astype(float)
    column[[7, 20]] = value
    problem = problem_of(await server.http.post("/v1/run", **form(event.frame | {key: column}, event.settings)), 422)
    assert (problem["column"], problem["row"]) == (key, 7)


async def test_a_short_or_missing_column_is_named(server, event):
    others = {name: column for name, column in event.frame.items() if name != "clusters.pad"}
    for frame in (others, others | {"clusters.pad": event.frame["clusters.pad"][1:]}):
        problem = problem_of(await server.http.post("/v1/run", **form(frame, event.settings)), 422)
        assert problem["column"] == "clusters.pad"


async def test_the_field_has_no_default(server, event):
    response = await server.http.post("/v1/run", **form(event.frame, {"detector": {"geometry": "alice-run3"}}))
    assert problem_of(response, 422)["field"] == "detector.bz"


def loaded_libraries(pid):
    return Path(f"/proc/{pid}/maps").read_text()


async def test_the_server_never_loads_a_compiler(server, event):
    assert [chain["name"] for chain in (await server.http.get("/v1/chains")).json()["chains"]] == ["tpc"]
    await server.ended(await server.submit(form(event.frame, event.settings)))
    assert not re.search("/numba/|/llvmlite/", loaded_libraries(server.process.pid))


async def test_simulate_then_run(tmp_path):
    await driftline("simulate", tmp_path, "--collision", "pp", "--multiplicity", 30, "--bz", -0.5, "--table", "points")
    assert json.loads((tmp_path / "settings.json").read_text())["detector"]["bz"] == -0.5
    await driftline("run", tmp_path / "frame.npz", "-s", tmp_path / "settings.json", "-o", tmp_path / "result.npz")
    truth, result = (read_npz((tmp_path / name).read_bytes()) for name in ("truth.npz", "result.npz"))
    assert score(truth, result).efficiency > 0.9


async def test_demo(tmp_path):
    finished = await driftline("demo", "--multiplicity", 50, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert finished.returncode == 0, finished.stderr
    assert re.search(r"^upload .*^total .*^efficiency +(9\d|100)\.\d%.*^fakes ", finished.stdout, re.M | re.S)
    picture = Path(finished.stdout.splitlines()[-1].removeprefix("The picture is in "))
    assert picture.is_relative_to(tmp_path)
    assert imread(picture).std() > 0.05
