"""In CI, a test that needs special tools may not skip."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import pytest

@pytest.mark.browser
def test_skips_within():
    pytest.skip("no browser")

@pytest.mark.cluster
@pytest.mark.skip(reason="no nodes")
def test_skips_ahead(): ...

def test_needs_no_tools():
    pytest.skip("not today")
"""


@pytest.mark.parametrize(("ci", "summary"), [("", "3 skipped"), ("true", "1 failed, 1 skipped, 1 error")])
def test_a_skip_fails_only_in_ci(tmp_path, ci, summary):
    (tmp_path / "conftest.py").write_text(Path(__file__).with_name("conftest.py").read_text())
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers =\n browser\n cluster\n")
    (tmp_path / "test_sample.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-q"]
    ran = subprocess.run(command, cwd=tmp_path, env=os.environ | {"CI": ci}, capture_output=True, text=True)
    assert ran.stdout.splitlines()[-1].startswith(summary)
    assert ran.returncode == bool(ci)
