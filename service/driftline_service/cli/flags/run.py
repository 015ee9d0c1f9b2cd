"""Reconstruct files, with no server."""

import argparse
from pathlib import Path
from typing import Any

from driftline_service.cli.arguments import Parser
from driftline_service.cli.engine_flags import add_all_engine_flags


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name.strip(), value.removeprefix("=").strip()


def add_file_flags(parser: Parser) -> None:
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help=".npz, Parquet, Arrow, ROOT, CSV or text")
    parser.add_argument("-o", "--output", required=True, metavar="RESULT", help="a file, or a folder for several")
    formats = ["npz", "parquet", "arrow", "root", "csv"]
    parser.add_argument("--format", choices=formats, help="of the results in a folder (default: npz)")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each file, and no table")
    parser.add_argument("--chain", default="tpc", help="(default: tpc)")
    settings = parser.add_argument_group("settings", "A flag overrides the file of settings.")
    settings.add_argument("-s", "--settings", type=Path, help="a JSON or TOML file")
    settings.add_argument("--geometry", help="a preset, or a JSON or TOML file")
    settings.add_argument("--bz", type=float, help="the field in tesla, signed")
    pairs: dict[str, Any] = {"type": _pair, "action": "append", "default": []}
    settings.add_argument("--column", **pairs, metavar="x=NAME", help="the file's name for a column; repeatable")
    settings.add_argument("--where", **pairs, metavar="NAME=NUMBER", help="keep only these rows; repeatable")
    settings.add_argument("--length-unit", choices=["um", "mm", "cm", "m"], help="of x, y and z (default: cm)")
    settings.add_argument("--table", help="the input table to make, if the file has the columns of several")
    settings.add_argument("--tree", help="the TTree or RNTuple, if a ROOT file has several")
    settings.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="a text file's decimal mark")


def add_flags(parser: Parser) -> None:
    add_file_flags(parser)
    parser.add_argument("--calibration", type=Path, metavar="FILE", help="an .npz of a calibration's arrays")
    add_all_engine_flags(parser)
