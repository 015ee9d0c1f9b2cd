"""A finished job's files as a `Source`. They are mapped afresh for each request."""

import asyncio
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from mmap import ACCESS_READ, mmap
from pathlib import Path

from driftline import Calibration, Columns
from driftline.frames.npz import read_npz
from driftline.frames.reading import content_of, format_of
from driftline.tpc.display import Source
from driftline_service.config import MIB
from driftline_service.jobs.job import Record
from driftline_service.problems import ServiceError, refusal
from driftline_service.service import Service
from driftline_service.views.frames import read_clusters
from driftline_service.views.sideline import Sideline, on_thread

_USUAL_EXPANSION = 10
_DECODING_SECONDS = 600
# An answer is held as Python's floats, and then as JSON.
_ANSWER_EXPANSION = 10
_LARGEST_ANSWER_BYTES = 100 * MIB


class Sources:
    def __init__(self, service: Service) -> None:
        self._folder = service.folder
        self._sideline = Sideline(service, "showing this job", at_once=2)

    async def use[T](self, record: Record, work: Callable[[Source], T], *, with_clusters: bool = True) -> T:
        result, frame = self._folder.result(record), self._folder.frame(record)
        try:
            result_bytes = await asyncio.to_thread(_unpacked_bytes, result)
        except FileNotFoundError:
            raise refusal(410, f"the result of job {record.job.id} has been removed") from None
        frame_bytes = 0
        with suppress(FileNotFoundError):
            frame_bytes = await asyncio.to_thread(_unpacked_bytes, frame) if with_clusters else 0

        def open_and_work() -> T:
            columns, clusters = read_npz(content_of(result)), {}
            if frame_bytes and "clusters.pad" not in columns and record.job.chain == "tpc":
                with suppress(FileNotFoundError):
                    clusters = _clusters(frame, record.settings, frame_bytes)
            return work(Source(columns, clusters, self._calibration(record) if with_clusters else None))

        answer_bytes = min(_LARGEST_ANSWER_BYTES, _ANSWER_EXPANSION * (result_bytes + frame_bytes))
        async with self._sideline.turn(result_bytes + 2 * frame_bytes + answer_bytes):
            return await on_thread(open_and_work)

    def _calibration(self, record: Record) -> Calibration | None:
        if record.job.calibration:
            with suppress(ServiceError):  # It has been deleted, which the display says.
                return self._folder.calibrations.open(record.job.calibration).read()
        return None


def _unpacked_bytes(path: Path) -> int:
    """Only an .npz states it."""
    if format_of(content := content_of(path)) != "npz":
        return MIB + _USUAL_EXPANSION * len(content)
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def _clusters(path: Path, settings: str, max_bytes: int) -> Columns:
    if format_of(content := content_of(path)) == "npz":
        return read_clusters(content, settings, max_bytes)
    try:
        return read_npz(_decoded(path, settings, max_bytes))
    except subprocess.SubprocessError:
        return {}  # The tracks can still be shown, with a note.


@lru_cache(maxsize=4)
def _decoded(path: Path, settings: str, max_bytes: int) -> mmap:
    """The other formats' libraries hold the GIL and may crash. The copy has no name, so it goes with its mapping."""
    command = [sys.executable, "-P", "-m", "driftline_service.views.frames", str(path), str(max_bytes)]
    with tempfile.TemporaryFile(dir=path.parent) as npz:
        subprocess.run(command, input=settings.encode(), stdout=npz, check=True, timeout=_DECODING_SECONDS)
        return mmap(npz.fileno(), 0, access=ACCESS_READ)
