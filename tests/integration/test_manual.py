"""The examples of the pages on files, the client and the commands run as they stand."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import uproot

from driftline.tpc.simulation import simulate
from driftline_service import SyncClient, write_result
from driftline_service.client.local import local_server

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def url():
    with local_server("--threads", "1") as url:
        yield url


def follow(text, folder, url=""):
    """A block whose first line is a comment with a file's name is saved as that file. Any other is run."""
    env = os.environ | {"DRIFTLINE_URL": url, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.S):
        if name := re.match(r"# (\w+\.\w+)\n", block):
            (folder / name[1]).write_text(block)
            continue
        command = [sys.executable, "-c", block] if language == "python" else ["sh", "-ec", block]
        finished = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        printed += finished.stdout
    return printed


def test_files(tmp_path):
    follow((DOCS / "files.md").read_text(), tmp_path)
    pt = pd.read_parquet(tmp_path / "tracks.parquet").pt
    assert len(pt) > 5
    with uproot.open(tmp_path / "tracks.root") as file:
        assert np.array_equal(file["tracks/pt"].array(library="np"), pt)
    assert np.array_equal(pd.read_csv(tmp_path / "tracks.csv", dtype="f4").pt, pt)


def test_client(tmp_path, url):
    printed = follow((DOCS / "client.md").read_text(), tmp_path, url)
    assert len(re.findall(r"^[1-9]\d* tracks$", printed, re.M)) == 3
    assert "1 passed" in printed


def test_run_and_submit_agree(tmp_path, url):
    for seed in (1, 2):
        event = simulate("pp", seed=seed)
        (folder := tmp_path / f"event{seed}").mkdir()
        write_result(folder / "frame.npz", event.frame)
    np.savez(tmp_path / "run7.npz", drift_per_bin=0.515)
    follow(re.search(r"## run\n.*?(?=\n## simulate)", (DOCS / "cli.md").read_text(), re.S)[0], tmp_path, url)
    with SyncClient(url) as client:
        uncalibrated = client.run(event.frame, event.settings).to_pandas()
    local, remote = (pd.read_parquet(tmp_path / name / "event2" / "frame.parquet") for name in ("results", "fetched"))
    assert np.array_equal(local.z, remote.z)
    assert not np.array_equal(local.z, uncalibrated.z)
