import asyncio
import json

import numpy as np
import pytest

from driftline import __version__
from tests.integration.harness import COMMAND, VALUES, complaint, driftline, npz, until


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, with a frame and its settings."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "frame.npz").write_bytes(npz(VALUES))
    (tmp_path / "nan.npz").write_bytes(npz({"values.x": [0, np.nan]}))
    (tmp_path / "good.json").write_text('{"factor": 2}\r\n', "utf-8-sig")
    (tmp_path / "empty.json").write_text("{}")
    (tmp_path / "link.npz").symlink_to("frame.npz")
    return tmp_path


def run(frame="frame.npz", settings="good.json", output="result.npz"):
    return "run", frame, "-s", settings, "-o", output, "--chain", "toy"


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


async def test_run_writes_the_result_and_prints_the_timing(folder, toy_env):
    finished = await driftline(*run(), env=toy_env)
    assert "multiply" in finished.stdout
    assert "Wrote 5 scaled to result.npz" in finished.stdout
    with np.load("result.npz") as result:
        assert result["scaled.x"].tolist() == [0, 2, 4, 6, 8]


REFUSED = {
    "absent.npz: No such file": run(frame="absent.npz"),
    "but it needs x for values": run(frame="good.json"),
    "values.x is nan in row 1": run(frame="nan.npz"),
    "factor: is required": run(settings="empty.json"),
    "link.npz is an input": run(output="link.npz"),
    "good.json is an input": run(output="good.json"),
    "absent/result.npz: No such file": run(output="absent/result.npz"),
    "'0' is not a whole number": (*run(), "--threads", 0),
    "no GPU architecture": ("compile", "--device", "cuda", "--arch", "hopper"),
    "bz: ": ("simulate", "event", "--bz", "nan"),
    "neither a file nor": ("simulate", "event", "--geometry", "atlas"),
}


@pytest.mark.parametrize("cause", REFUSED)
async def test_a_refusal_is_one_line_and_changes_no_file(folder, toy_env, cause):
    before = snapshot(folder)
    assert cause in complaint(await driftline(*REFUSED[cause], env=toy_env))
    assert snapshot(folder) == before


async def test_a_terminated_run_leaves_the_old_result(folder, toy_env):
    gate = folder / "gate"
    (folder / "held.json").write_text(json.dumps({"factor": 2, "gate": str(gate)}))
    (folder / "result.npz").write_bytes(b"old")
    before = snapshot(folder)
    process = await asyncio.create_subprocess_exec(*COMMAND, *run(settings="held.json"), env=toy_env)
    await until(gate.exists)
    process.terminate()
    assert await process.wait() == 130
    assert snapshot(folder) == before | {"gate": b""}


async def test_only_the_first_compile_shows_progress(toy_env, tmp_path):
    env = toy_env | {"DRIFTLINE_CACHE_DIR": str(tmp_path)}
    first, second = await driftline("compile", env=env), await driftline("compile", env=env)
    assert "] multiply" in first.stderr
    assert "kernels are ready" in first.stdout
    assert (second.stdout, second.stderr) == (first.stdout, "")


async def test_version():
    assert (await driftline("--version")).stdout == f"driftline {__version__}\n"
