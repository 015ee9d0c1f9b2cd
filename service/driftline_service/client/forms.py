"""What the client sends, and what it makes of a result."""

import asyncio
import io
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypedDict
from urllib.parse import unquote

import numpy as np
from numpy.typing import ArrayLike
from pydantic_core import to_json

from driftline import Columns, Settings, Timing
from driftline.engine.timing import StepTiming
from driftline.frames.npz import NpzWriter, read_npz
from driftline_service.settings_files import read_settings

Frame = Mapping[str, ArrayLike] | str | os.PathLike[str] | bytes
"""Columns by name, or the path or content of a file in any format that the server reads."""
AnySettings = Settings | Mapping[str, Any] | str | os.PathLike[str]
"""A model, a mapping or JSON text, or the `Path` of a JSON or TOML file."""


class RunOptions(TypedDict, total=False):
    chain: str
    calibration: str | None
    """The `name` or `name@version` of one that the server holds."""
    timeout: float | None
    """Seconds from the end of the upload, after which the server gives the work up."""


class JobOptions(RunOptions, total=False):
    priority: int
    label: str | None


def open_frame(frame: Frame) -> BinaryIO:
    """A file that can be read again for each attempt."""
    if isinstance(frame, str | os.PathLike):
        file = Path(frame).open("rb")  # noqa: SIM115
        if file.seekable():
            return file
        with file:
            return io.BytesIO(file.read())
    if isinstance(frame, bytes):
        return io.BytesIO(frame)
    NpzWriter({str(name): np.asarray(values) for name, values in frame.items()}).write_to(npz := io.BytesIO())
    npz.seek(0)
    return npz


@asynccontextmanager
async def form_of(frame: Frame, settings: AnySettings, options: Mapping[str, object]) -> AsyncIterator[dict[str, Any]]:
    if isinstance(settings, os.PathLike):
        settings = read_settings(Path(settings))
    text = settings if isinstance(settings, str) else to_json(settings, fallback=lambda array: array.tolist()).decode()
    fields = {name: str(value) for name, value in options.items() if value is not None}
    with await asyncio.to_thread(open_frame, frame) as file:
        yield {"data": {"settings": text, **fields}, "files": {"frame": ("frame", file)}}


def columns_in(npz: bytes) -> Columns:
    """Aligned and writable, as the engine gives them."""
    return {name: values.copy() for name, values in read_npz(npz).items()}


def timing_in(header: str) -> Timing:
    """From `Server-Timing`, which tells neither devices nor kernels."""
    entries = [entry.strip().partition(";dur=") for entry in header.split(",")]
    steps = [StepTiming(name=unquote(name), device="", ms=float(ms)) for name, _, ms in entries if ms]
    queue_ms = sum(step.ms for step in steps if step.name == "queue")
    own = [step for step in steps if step.name not in ("queue", "total")]
    return Timing(total_ms=queue_ms + sum(step.ms for step in own), queue_ms=queue_ms, steps=own, device="")
