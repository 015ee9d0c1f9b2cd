"""Files that appear whole or not at all, even across a power cut."""

import fcntl
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from numpy.typing import NDArray

from driftline.frames.writing import Writer, result_files


def write_result(path: str | os.PathLike[str], result: Mapping[str, NDArray[Any]]) -> list[Path]:
    """Write a result in the format that the suffix names, and return the files that this took."""
    write_together(files := result_files(Path(path), result))
    return list(files)


def write_together(files: Mapping[Path, Writer]) -> None:
    """No file replaces an older one before all are written."""
    with ExitStack() as stack:
        for path, write in files.items():
            write(file := stack.enter_context(atomic_file(path)))
            file.flush()


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path`, durably, if the block ends without an error."""
    if path.exists() and not path.is_file():
        # Renaming would replace a device or a pipe instead of writing to it.
        with path.open("wb") as file:
            yield file
        return
    target = path.resolve()
    partial = target.with_name(f".driftline-{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        if partial.exists():
            partial.unlink()
    sync_folder(target.parent)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep out other threads, and other servers that share the folder."""
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def sync_folder(folder: Path) -> None:
    """A new name is durable only once its folder is."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
