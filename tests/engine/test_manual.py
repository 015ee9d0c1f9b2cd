"""docs/engine.md keeps its word."""

import re
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parents[1]
PAGE = (TESTS.parent / "docs" / "engine.md").read_text()


def test_its_example_runs():
    (example,) = re.findall(r"```python\n(.*?)```", PAGE, re.S)
    printed = subprocess.run([sys.executable, "-c", example], check=True, capture_output=True, text=True).stdout
    assert printed.endswith("\n4 jobs\n")


def test_the_tests_that_it_names_exist():
    named = set(re.findall(r"\| (\w+/test_\w+\.py) \|", PAGE))
    assert len(named) > 10
    assert [name for name in named if not (TESTS / name).exists()] == []
