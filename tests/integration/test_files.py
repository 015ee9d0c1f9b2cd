"""`driftline run` with users' files."""

import asyncio
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from driftline import Engine
from driftline.errors import FrameError
from driftline.frames import batches
from driftline.tpc.simulation import simulate
from driftline_service.cli import main
from tests.integration.harness import complaint, driftline

TOY = ("--chain", "toy", "-s", "toy.toml")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"toy.toml": "factor = 2", "a/e.csv": "x\n1\n", "b/e.csv": "X\n2\n", "bad.csv": "x\n?\n"}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    return tmp_path


@pytest.fixture(scope="module")
async def engine():
    async with Engine(threads=1) as engine:
        yield engine


async def test_run_goes_on_past_bad_files(toy_env):
    files = ("a/e.csv", "bad.csv", "absent.csv", "b/e.csv")
    finished = await driftline("run", *files, *TOY, "-o", "out", "--format", "csv", "--json", env=toy_env)
    assert finished.returncode == 1
    assert finished.stderr.splitlines()[-1] == "driftline: 2 of 4 files failed: absent.csv, bad.csv"
    records = {record["file"]: record for record in map(json.loads, finished.stdout.splitlines())}
    assert [records[file]["state"] for file in files] == ["done", "failed", "failed", "done"]
    assert "line 2 has '?'" in records["bad.csv"]["error"]
    assert [pd.read_csv(f"out/{name}/e.csv").x.tolist() for name in "ab"] == [[2], [4]]


async def test_a_file_beside_the_result_never_replaces_an_input(toy_env, folder):
    (folder / "r.meta.json").write_text('{"factor": 2}')
    finished = await driftline("run", "a/e.csv", "--chain", "toy", "-s", "r.meta.json", "-o", "r.csv", env=toy_env)
    assert "r.meta.json is an input" in complaint(finished)
    assert not (folder / "r.csv").exists()


ALICE = ("--geometry", "alice-run3", "--bz", "0.5")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("-o", "r.npz"), "give the detector"),
        (("--geometry", "alice-run3", "-o", "r.npz"), "detector.bz: is required"),
        ((*ALICE, "-o", "r.xlsx"), "ends in one of"),
        ((*ALICE, "-o", "r.npz", "--format", "csv"), "does not end in .csv"),
        (("bad.csv", *ALICE, "-o", "r.npz"), "need a folder"),
        ((*ALICE, "-o", "a", "--format", "csv"), "a/e.csv is an input"),
        ((*ALICE, "-o", "r.npz", "--where", "d=1", "--where", "d=2"), "one name two values"),
        ((*ALICE, "-o", "r.npz", "--where", "d=TPC"), "file.where.d: must be a number"),
        ((*ALICE, "-o", "r.npz", "--calibration", "bad.csv"), "bad.csv: the calibration is not a zip"),
        (("-s", "twice.json", "-o", "r.npz"), "the key 'bz' comes twice"),
        (("-s", "bad.csv", "-o", "r.npz"), "bad.csv is not valid TOML"),
    ],
)
async def test_a_wrong_command_is_refused_before_any_work(folder, capsys, monkeypatch, flags, cause):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (folder / "twice.json").write_text('{"detector": {"bz": 0.5, "bz": -0.5}}', "utf-16")
    assert await asyncio.to_thread(main, ["run", "a/e.csv", *flags]) == 1
    assert cause in capsys.readouterr().err


async def test_a_filtered_file_gives_the_tracks_of_its_frame(engine):
    event = simulate("pp", seed=1, table="points")
    points = pd.DataFrame({name.upper(): 10 * event.frame[f"points.{name}"].astype(float) for name in "xyz"})
    others = points[:3].assign(X=40, Y=0, det=0)
    pd.concat([others, points.assign(det=1)]).to_csv("mm.csv", sep=";", decimal=",")
    options = {"where": {"det": 1}, "length_unit": "mm"}
    result = await engine.run_file("mm.csv", event.settings | {"file": options})
    plain = await engine.run({f"points.{name}": event.frame[f"points.{name}"] for name in "xyz"}, event.settings)
    assert len(plain["tracks.x"]) > 5
    pd.testing.assert_frame_equal(result.to_pandas(), plain.to_pandas(), check_exact=True)
    assert np.array_equal(result["hits.cluster"], plain["hits.cluster"] + 3)
    assert json.loads(result["meta.json"].tobytes())["settings"]["file"] == options
    with pytest.raises(FrameError, match=r"in row 3 .* --length-unit mm") as refusal:
        await engine.run_file("mm.csv", event.settings | {"file": {"where": {"det": 1}}})
    assert refusal.value.row == 3


async def test_batches_give_what_each_event_gives_alone(engine, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_EVENTS", 2)
    events = [simulate("pp", seed=seed, table="points") for seed in (1, 2, 3)]
    alone = [await engine.run(event.frame, event.settings) for event in events]
    table = pd.concat(pd.DataFrame(event.frame).assign(evt=number) for number, event in enumerate(events))
    table.sample(frac=1, random_state=1).to_parquet("mixed.parquet")
    result = await engine.run_file("mixed.parquet", events[0].settings)
    assert np.array_equal(result["tracks.pt"], np.concatenate([one["tracks.pt"] for one in alone]))
    event_of_track = np.repeat(range(3), [len(one["tracks.pt"]) for one in alone])
    assert np.array_equal(result["tracks.event"], event_of_track)
    event_of_row = pd.read_parquet("mixed.parquet").evt.to_numpy()
    assert np.array_equal(event_of_row[result["hits.cluster"]], event_of_track[result["hits.track"]])
    assert [step.name for step in result.timing.steps] == [step.name for step in alone[0].timing.steps]
