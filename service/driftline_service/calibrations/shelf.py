"""Calibrations on disk: `NAME/VERSION.npz`, and `NAME/current`, which holds the version that the bare name means.

A version is the digest of its content, so its file never changes. All methods block.
"""

import re
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel

from driftline_service.calibrations.version import CalibrationFile, parse_calibration
from driftline_service.files import atomic_file, locked, sync_folder
from driftline_service.problems import ServiceError, refusal

NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
REFERENCE = NAME + r"(@[0-9a-f]{16})?"


class Version(BaseModel):
    name: str
    version: str
    bytes: int
    uploaded_at: datetime
    current: bool
    """Whether the bare name means this version."""


def unknown_calibration(reference: str, status: int) -> ServiceError:
    return refusal(status, f"there is no calibration {reference}; GET /v1/calibrations lists them", field="calibration")


class Shelf:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = folder / ".lock"

    def put(self, name: str, npz: memoryview, max_bytes: int) -> Version:
        """Return once the version is on disk and is the current one."""
        version = parse_calibration(name, npz, max_bytes).version
        path = self._place(name) / f"{version}.npz"
        with locked(self._lock):
            path.parent.mkdir(exist_ok=True)
            sync_folder(self._folder)
            with atomic_file(path) as file:
                file.write(npz)
            with atomic_file(path.with_name("current")) as file:
                file.write(version.encode())
            return _describe(path, version)

    def locate(self, reference: str) -> tuple[str, Path]:
        """`name@version` and its file, for that or for a bare name. Raises `FileNotFoundError`."""
        name, _, version = reference.partition("@")
        current = (self._place(reference) / "current").read_text()
        path = self._place(name) / f"{version or current}.npz"
        path.stat()
        return f"{name}@{path.stem}", path

    def open(self, reference: str) -> CalibrationFile:
        """The file for a job, which is thereby bound to one version."""
        try:
            return CalibrationFile.open(*self.locate(reference))
        except FileNotFoundError:
            raise unknown_calibration(reference, 422) from None

    def versions(self) -> list[Version]:
        found = []
        for pointer in self._folder.glob("*/current"):
            with suppress(FileNotFoundError):  # It is being deleted.
                current = pointer.read_text()
                found += [_describe(path, current) for path in pointer.parent.glob("*.npz")]
        return sorted(found, key=lambda version: (version.name, version.uploaded_at))

    def delete(self, reference: str) -> None:
        """Remove an earlier version, or a name with all its versions. Raises `FileNotFoundError`."""
        name, _, version = reference.partition("@")
        with locked(self._lock):
            exact, path = self.locate(reference)
            if version and exact == self.locate(name)[0]:
                raise refusal(409, f"{exact} is the current version; replace it first, or delete {name} as a whole")
            (path if version else path.with_name("current")).unlink()
            sync_folder(path.parent)
            if not version:
                shutil.rmtree(path.parent, ignore_errors=True)

    def _place(self, reference: str) -> Path:
        if not re.fullmatch(REFERENCE, reference):
            rule = "up to 64 letters, digits and _.- that begin with a letter or digit, and optionally @version"
            raise refusal(422, f"calibration: a name is {rule}", field="calibration")
        return self._folder / reference.partition("@")[0]


def _describe(path: Path, current: str) -> Version:
    status = path.stat()
    uploaded = datetime.fromtimestamp(status.st_mtime, UTC)
    return Version(
        name=path.parent.name,
        version=path.stem,
        bytes=status.st_size,
        uploaded_at=uploaded,
        current=path.stem == current,
    )
