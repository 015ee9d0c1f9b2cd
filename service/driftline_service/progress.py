"""Telling the person at the terminal why the first start takes a while."""

import sys


def show_compiling(done: int, total: int, kernel: str) -> None:
    """The engine's `progress` callback: a line on stderr for each kernel that is compiled."""
    counted = f"  [{done:>{len(str(total))}}/{total}] {kernel}"
    print(counted if done else "Compiling kernels. They are cached, so this happens once.", file=sys.stderr, flush=True)
