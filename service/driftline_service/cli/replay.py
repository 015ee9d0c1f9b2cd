"""Replay bundles among the files of `driftline run`."""

import zipfile
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from driftline import Replay
from driftline.engine.replay import MANIFEST
from driftline.errors import InputError
from driftline.frames.npz import read_npz

OWN_FLAGS = ("settings", "calibration", "geometry", "bz", "column", "where", "length_unit", "table", "tree", "decimal")


def _is_bundle(path: Path) -> bool:
    # Whatever else is wrong with a file is said when it is read as a frame.
    with suppress(OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        if path.is_file():
            with zipfile.ZipFile(path) as archive:
                return f"{MANIFEST}.npy" in archive.namelist()
    return False


def replay_from(arguments: Namespace) -> Replay | None:
    """The job to run again, if the file is a bundle."""
    if not any(map(_is_bundle, arguments.files)):
        return None
    if len(arguments.files) > 1:
        raise InputError("a replay bundle has settings of its own; run it alone")
    for name in OWN_FLAGS:
        if getattr(arguments, name) not in (None, []):
            raise InputError(f"a replay bundle has its settings and calibration; leave out --{name.replace('_', '-')}")
    return Replay.from_arrays(read_npz(arguments.files[0].read_bytes()))
