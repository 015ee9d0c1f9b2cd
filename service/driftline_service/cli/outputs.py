"""Where each file's result goes."""

import errno
import os
from argparse import Namespace
from collections import Counter
from pathlib import Path

from driftline import Result
from driftline.errors import InputError
from driftline.frames.writing import SUFFIXES, result_files, suffix_of
from driftline_service.files import write_together


class Outputs:
    """Making one refuses what would lose a file, before any work is done."""

    def __init__(self, arguments: Namespace, calibration: Path | None = None) -> None:
        files: list[Path] = list(dict.fromkeys(arguments.files))
        output = Path(arguments.output)
        inputs = (*files, arguments.settings, arguments.geometry and Path(arguments.geometry), calibration)
        self._inputs = {_identity(path) for path in inputs if path and path.exists()}
        self._in_folder = len(files) > 1 or arguments.output.endswith("/") or output.is_dir()
        if self._in_folder:
            if not output.is_dir() and (output.exists() or output.suffix.lower() in SUFFIXES):
                raise InputError(f"{output} names a file, but the results of several files need a folder")
            self.paths = _within(output, files, f".{arguments.format or 'npz'}")
        else:
            if not output.parent.is_dir():
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(output))
            self.paths = {files[0]: output}
        self._owners = {path: file for file, path in self.paths.items()}
        for file, path in self.paths.items():
            self._require_free(path, file)
            if f".{arguments.format}" != suffix_of(path) and arguments.format:
                raise InputError(f"{path} does not end in .{arguments.format}; rename it, or leave out --format")

    def write(self, file: Path, result: Result) -> list[Path]:
        files = result_files(self.paths[file], result)
        for path in files:
            self._require_free(path, file)
        if self._in_folder:
            self.paths[file].parent.mkdir(parents=True, exist_ok=True)
        write_together(files)
        return list(files)

    def _require_free(self, path: Path, file: Path) -> None:
        if path.is_file() and _identity(path) in self._inputs:
            raise InputError(f"{path} is an input; give the result another name")
        if (owner := self._owners.setdefault(path, file)) != file:
            raise InputError(f"{path} would hold the results of both {owner} and {file}; rename one")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _within(folder: Path, files: list[Path], suffix: str) -> dict[Path, Path]:
    """Results keep what tells their inputs apart: the folders, and if need be the suffix."""
    whole = {file: Path(os.path.normpath(file.absolute())) for file in files}
    common = os.path.commonpath([path.parent for path in whole.values()])
    stems = {file: path.with_name(path.name.removesuffix(".gz")).with_suffix("") for file, path in whole.items()}
    uses = Counter(stems.values())
    chosen = {file: stem if uses[stem] == 1 else whole[file] for file, stem in stems.items()}
    return {file: folder / f"{path.relative_to(common)}{suffix}" for file, path in chosen.items()}
