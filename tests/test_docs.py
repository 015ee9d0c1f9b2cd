"""The README's and the docs' examples run, and their links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_readme_example_runs(tmp_path):
    simulate = [sys.executable, "-m", "driftline_service", "simulate", "event", "--collision", "pp"]
    subprocess.run(simulate, cwd=tmp_path, check=True, capture_output=True)
    (example,) = re.findall(r"```python\n(.*?)```", PAGES[0].read_text(), re.S)
    printed = subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True, capture_output=True, text=True)
    assert re.fullmatch(r"[1-9]\d* tracks in \d+ ms\n", printed.stdout)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
