"""Checking a job's input without running it."""

import json

from driftline import Calibration
from driftline.engine.file_job import FileJob, counting_rows_as_the_file
from driftline.errors import SettingsError
from driftline.frames.reading import format_of


def settings_text(raw: bytes | bytearray) -> str:
    """Decode a settings file. Windows tools write a byte order mark or UTF-16, which Pydantic refuses."""
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError:
        raise SettingsError("settings: must be JSON text in UTF-8", field="settings") from None


def check_input(job: FileJob, file: memoryview, calibration: Calibration | None, max_inflated_bytes: int) -> None:
    """Raise the `InputError` that the engine would. Of files, only an .npz is looked into.

    The other formats take libraries that hold the GIL and may crash, so they are left to a worker.
    """
    if calibration is not None:
        job.chain.accept_calibration(calibration, job.settings)
    if format_of(file) == "npz":
        for batch in job.batches(file, max_inflated_bytes):
            with counting_rows_as_the_file(batch):
                job.chain.check_frame(batch.frame, job.settings)
