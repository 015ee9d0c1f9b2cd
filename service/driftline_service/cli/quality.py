"""`driftline report`."""

from argparse import Namespace
from pathlib import Path

from driftline import Columns
from driftline.errors import FrameError
from driftline.frames.npz import read_npz
from driftline.tpc.quality import Report, report, report_text


def main(arguments: Namespace) -> None:
    judged = judge(arguments.result, arguments)
    print(judged.to_json() if arguments.json else report_text(judged))


def judge(result: Path, arguments: Namespace) -> Report:
    cuts = {name: value for name, value in vars(arguments).items() if name.startswith("min_") and value is not None}
    return report(read_columns(arguments.truth), read_columns(result), **cuts)


def read_columns(path: Path) -> Columns:
    try:
        return read_npz(path.read_bytes())
    except FrameError as error:
        raise FrameError(f"{path}: {error}") from error
