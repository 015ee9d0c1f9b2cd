"""uproot, made fit for files from strangers."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import uproot
from zlib_ng import zlib_ng

from driftline.errors import FrameError
from driftline.frames.source import Allowance

# uproot pastes a file's descriptions of classes into Python source. Without quotes and braces they cannot leave it.
_CPP_NAME = re.compile(r"[\w :<>,*&()\[\].+@-]*", re.ASCII)

_reading: ContextVar["GuardedFile | None"] = ContextVar("reading", default=None)


class _Reader(io.RawIOBase):
    """uproot gets an object and never a name, so it has nothing that it could open."""

    def __init__(self, file: memoryview) -> None:
        self._file, self._at = file, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, len(self._file))[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        data = bytes(self._file[self._at :][: size if size >= 0 else None])
        self._at += len(data)
        return data


class GuardedFile(uproot.ReadOnlyFile):  # type: ignore[misc]
    _streamers: Any

    def __init__(self, file: memoryview, allowance: Allowance) -> None:
        self._allowance, self._inflated = allowance, 0
        # With a register of its own, the classes that this file defines do not outlive it.
        super().__init__(_Reader(file), array_cache=None, custom_classes=dict(uproot.classes), use_threads=False)

    def hook_after_interpret_streamers(self, **_: Any) -> None:
        for versions in self._streamers.values():
            for streamer in versions.values():
                names = [streamer.name]
                for element in streamer.elements:
                    names += [element.name, element.typename, element.member("fCountName", none_if_missing=True) or ""]
                if not all(map(_CPP_NAME.fullmatch, names)):
                    self._streamers = None
                    raise FrameError("the ROOT file describes a class with names that are not C++; write it again")

    @contextmanager
    def metered(self) -> Iterator[None]:
        """What this block inflates must keep within the allowance, whatever the tree has declared."""
        self._inflated, token = 0, _reading.set(self)
        try:
            yield
        finally:
            _reading.reset(token)

    def note_inflating(self, nbytes: int) -> None:
        self._inflated += nbytes
        self._allowance.require(self._inflated)


def _before_block(uncompressed_bytes: int, num_blocks: int, **_: Any) -> None:
    if num_blocks == 0 and (file := _reading.get()):
        file.note_inflating(uncompressed_bytes)


def _inflate(data: Any, size: int) -> Any:
    """uproot holds a block to its stated size with every codec but zlib."""
    if _reading.get() is None:
        return _uproots_inflate(data, size)
    inflater = zlib_ng.decompressobj()
    block = inflater.decompress(data, size + 1)
    if not inflater.eof:
        raise ValueError("a block does not end at its stated size")
    return block


# Neither has an effect on a program's own use of uproot.
uproot.compression.decompress.hook_before_block = _before_block
_uproots_inflate = uproot.compression._decompress_ZLIB.decompress
uproot.compression._decompress_ZLIB.decompress = _inflate
