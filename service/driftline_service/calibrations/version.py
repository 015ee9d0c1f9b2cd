"""One version of a calibration: its file, and its arrays once they are read."""

import asyncio
import mmap
import os
import weakref
from collections import OrderedDict
from pathlib import Path
from typing import Self

from driftline import Calibration
from driftline.errors import FrameError, SettingsError
from driftline.frames.npz import read_npz
from driftline_service.config import MIB

MAX_CALIBRATION_BYTES = 1024 * MIB
_CACHED_VERSIONS = 16


class CalibrationFile:
    """An open file, which stays readable even if its calibration is deleted. It closes with its last reference."""

    def __init__(self, reference: str, descriptor: int) -> None:
        weakref.finalize(self, os.close, descriptor)
        self.reference = reference
        """`name@version`."""
        self.descriptor = descriptor

    @classmethod
    def open(cls, reference: str, path: Path) -> Self:
        return cls(reference, os.open(path, os.O_RDONLY))

    def read(self) -> Calibration:
        return parse_calibration(self.reference.partition("@")[0], mmap.mmap(self.descriptor, 0, prot=mmap.PROT_READ))


def parse_calibration(name: str, npz: memoryview | mmap.mmap, max_bytes: int = MAX_CALIBRATION_BYTES) -> Calibration:
    try:
        return Calibration(name, read_npz(npz, max_inflated_bytes=max_bytes))
    except FrameError as error:
        cause = str(error).replace("the frame", "the calibration").replace("table.column", "named")
        raise SettingsError(cause, field="calibration") from None


class CalibrationCache:
    """The versions that were used last. A version never changes, so none can be stale."""

    def __init__(self) -> None:
        self._versions: OrderedDict[str, Calibration] = OrderedDict()
        self._reading = asyncio.Lock()

    async def load(self, file: CalibrationFile) -> Calibration:
        if file.reference not in self._versions:
            async with self._reading:
                if file.reference not in self._versions:
                    self._versions[file.reference] = await asyncio.to_thread(file.read)
                    self._trim()
        self._versions.move_to_end(file.reference)
        return self._versions[file.reference]

    def _trim(self) -> None:
        def size() -> int:
            return sum(array.nbytes for version in self._versions.values() for array in version.values())

        while len(self._versions) > 1 and (len(self._versions) > _CACHED_VERSIONS or size() > MAX_CALIBRATION_BYTES):
            self._versions.popitem(last=False)
