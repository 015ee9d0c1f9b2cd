"""Name the first step at which two dumps of a job differ."""

import argparse
import math
from pathlib import Path

from driftline_service.cli.arguments import Parser


def _tolerance(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up")


def add_flags(parser: Parser) -> None:
    parser.add_argument("dumps", type=Path, nargs=2, metavar="FOLDER", help="a job's folder within a --dump-dir")
    parser.add_argument("--tolerance", type=_tolerance, default=0.0, help="for floats, relative and absolute")
