"""Jobs' files in the data folder, which several servers may share. All methods that touch the disk block.

A file is durable before the record that refers to it is written. So a crash can leave a spare file, which the next
start sweeps away, but never a job without its file.
"""

import errno
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from driftline_service.calibrations.shelf import Shelf, unknown_calibration
from driftline_service.calibrations.version import CalibrationFile
from driftline_service.files import atomic_file, sync_folder
from driftline_service.jobs.job import Record, State
from driftline_service.problems import StoreError
from driftline_service.workers.buffers import SharedBuffer
from driftline_service.workers.submission import Submission

CLUSTER_MARK = "cluster"
"""The file by which a cluster knows its folder."""
_FULL = "the server's disk is full; delete jobs, or make room in its --data-dir"


@contextmanager
def full_disk_refused() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise StoreError(_FULL) from error
        raise


def holds_jobs(folder: Path) -> bool:
    return any(any(folder.glob(f"{name}/*")) for name in ("frames", "results"))


class DataFolder:
    def __init__(self, path: Path, *, free_bytes: int, keep_frames: bool) -> None:
        self._path, self._free_bytes, self._keep_frames = path, free_bytes, keep_frames
        for name in ("frames", "results", "calibrations"):
            (path / name).mkdir(exist_ok=True)
        sync_folder(path)
        sync_folder(path.resolve().parent)
        self.calibrations = Shelf(path / "calibrations")

    def frame(self, record: Record) -> Path:
        return self._path / "frames" / f"{record.stem}.npz"

    def result(self, record: Record) -> Path:
        """Each attempt has its own, so that a server that has lost its lease cannot overwrite the one that counts."""
        return self._path / "results" / f"{record.stem}.{record.job.attempts}.npz"

    def files_of(self, record: Record) -> set[Path]:
        return {self.frame(record), self._calibration(record), self.result(record)}

    def needed_by(self, record: Record | None) -> set[Path]:
        if record is None:
            return set()
        if not record.job.state.is_final:
            return self.files_of(record)
        wanted = {self.frame(record): self._keep_frames, self.result(record): record.job.state is State.DONE}
        return {path for path, is_wanted in wanted.items() if is_wanted}

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._path).free

    def require_room(self, size: int) -> None:
        if self.free_bytes() - size < self._free_bytes:
            raise StoreError(_FULL)

    @full_disk_refused()
    def save_input(self, record: Record, frame: memoryview) -> None:
        self.require_room(len(frame))
        if reference := record.job.calibration:
            try:
                # A hard link costs no space, and keeps the version for this job whatever becomes of the calibration.
                os.link(self.calibrations.locate(reference)[1], self._calibration(record))
            except FileNotFoundError:
                raise unknown_calibration(reference, 422) from None
        with atomic_file(self.frame(record)) as file:
            file.write(frame)

    def load_input(self, record: Record, buffer: SharedBuffer) -> Submission:
        job = record.job
        with self.frame(record).open("rb") as file:
            size = file.readinto(buffer.view(0, job.frame_bytes))
        calibration = CalibrationFile.open(job.calibration, self._calibration(record)) if job.calibration else None
        return Submission(buffer, size, record.settings, job.chain, calibration, job.id)

    @full_disk_refused()
    def save_result(self, record: Record, npz: memoryview) -> None:
        with atomic_file(self.result(record)) as file:
            file.write(npz)

    def remove(self, paths: Iterable[Path]) -> None:
        try:
            for path in paths:
                path.unlink(missing_ok=True)
        except OSError as error:
            raise StoreError(f"a job's file cannot be removed: {error.strerror}") from error

    def files_by_job(self, min_age_seconds: float) -> dict[str, set[Path]]:
        """The files that are at least that old, by the id that begins their names."""
        files: dict[str, set[Path]] = {}
        for path in (*(self._path / "frames").iterdir(), *(self._path / "results").iterdir()):
            with suppress(FileNotFoundError):
                if path.is_file() and (not min_age_seconds or time.time() - path.stat().st_ctime > min_age_seconds):
                    files.setdefault(path.name.partition(".")[0], set()).add(path)
        return files

    def _calibration(self, record: Record) -> Path:
        return self._path / "frames" / f"{record.stem}.calibration.npz"
