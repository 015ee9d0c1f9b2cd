"""The form that `/v1/run` and `/v1/jobs` take, streamed into a shared buffer."""

from functools import partial
from typing import NamedTuple

from fastapi import Request
from pydantic import ValidationError

from driftline.errors import SettingsError
from driftline_service.api.body import Body
from driftline_service.api.multipart import MultipartReader, Sink, boundary_of
from driftline_service.api.state import service_of
from driftline_service.config import MAX_SETTINGS_BYTES, MIB
from driftline_service.inputs import settings_text
from driftline_service.jobs.job import Terms
from driftline_service.problems import ServiceError, refusal
from driftline_service.workers.buffers import SharedBuffer
from driftline_service.workers.submission import Submission

DEFAULT_CHAIN = "tpc"
_TEXT_LIMITS = {"settings": MAX_SETTINGS_BYTES} | dict.fromkeys(["chain", "calibration", *Terms.model_fields], 1024)
_ROOM_BESIDE_FRAME = MAX_SETTINGS_BYTES + (128 << 10)
_USUAL_TERMS = Terms()


class Form(NamedTuple):
    submission: Submission
    calibration: str | None
    """As the client named it; it is not yet bound to a version."""
    terms: Terms


class FormReader:
    """Making one refuses what the headers alone show to be wrong."""

    def __init__(self, request: Request) -> None:
        self._boundary = boundary_of(request.headers.get("content-type", ""))
        self._limit = service_of(request).limits.frame_bytes
        self._body = Body(request, self._limit + _ROOM_BESIDE_FRAME, partial(frame_too_large, self._limit))
        self.declared_bytes = self._body.declared_bytes

    async def read(self, buffer: SharedBuffer) -> Form:
        parts = _Parts(buffer, self._limit)
        parser = MultipartReader(self._boundary, parts.open)
        await self._body.stream(buffer, parser.feed)
        parser.finish()
        return parts.form()


def frame_too_large(limit: int) -> ServiceError:
    cure = "split it, or start the server with a higher --max-frame-mib and --max-memory-mib"
    return refusal(413, f"the frame is larger than {limit / MIB:g} MiB; {cure}", field="frame")


class _Parts:
    def __init__(self, buffer: SharedBuffer, max_frame_bytes: int) -> None:
        self._buffer = buffer
        self._max_frame_bytes = max_frame_bytes
        self._frame_bytes = 0
        self._texts: dict[str, bytearray] = {}

    def open(self, name: str) -> Sink:
        if name != "frame" and name not in _TEXT_LIMITS:
            raise refusal(
                422, f"{name!r} is no part of this form; it takes frame, {', '.join(_TEXT_LIMITS)}", field=name
            )
        if name in self._texts:
            raise refusal(422, f"the form has two parts named {name}; send one", field=name)
        self._texts[name] = bytearray()
        return self._add_to_frame if name == "frame" else partial(self._add_to_text, name)

    def form(self) -> Form:
        for name in ("settings", "frame"):
            if name not in self._texts:
                raise refusal(422, f"the form has no part named {name}; it needs settings and frame", field=name)
        settings = settings_text(self._texts.pop("settings"))
        # An empty field is one that was left out, as in a browser's form.
        given = {name: text for name, raw in self._texts.items() if (text := raw.decode(errors="replace").strip())}
        submission = Submission(self._buffer, self._frame_bytes, settings, given.pop("chain", DEFAULT_CHAIN))
        calibration = given.pop("calibration", None)
        try:
            return Form(submission, calibration, Terms.model_validate(given) if given else _USUAL_TERMS)
        except ValidationError as error:
            raise SettingsError.from_validation(error) from None

    def _add_to_frame(self, data: bytes) -> None:
        stop = self._frame_bytes + len(data)
        if stop > self._max_frame_bytes:
            raise frame_too_large(self._max_frame_bytes)
        self._buffer.view(self._frame_bytes, stop)[:] = data
        self._frame_bytes = stop

    def _add_to_text(self, name: str, data: bytes) -> None:
        if len(self._texts[name]) + len(data) > _TEXT_LIMITS[name]:
            raise refusal(413, f"the part named {name} is longer than {_TEXT_LIMITS[name]} bytes", field=name)
        self._texts[name] += data
