"""The example in the manual runs, and prints what the manual says."""

import re
import subprocess
import sys
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "kernels.md"


def test_the_example_prints_what_is_promised(tmp_path):
    source, promised = re.search(r"```python\n(.*?)```\s+It prints `(.*?)`", MANUAL.read_text("utf-8"), re.S).groups()
    (script := tmp_path / "example.py").write_text(source)
    ran = subprocess.run([sys.executable, "-W", "error", script], capture_output=True, text=True, timeout=300)
    assert (ran.returncode, ran.stderr, ran.stdout) == (0, "", f"{promised}\n")
