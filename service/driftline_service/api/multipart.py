"""Streaming multipart/form-data (RFC 7578) into a sink for each part. FastAPI's own reader would spool it to disk."""

import re
from collections.abc import Callable

from multipart import MultipartError, MultipartSegment, PushMultipartParser

from driftline_service.problems import refusal

Sink = Callable[[bytes], object]

# Some clients leave a boundary with `=` unquoted, which the library's reader of headers would cut short.
_BOUNDARY = re.compile(r';\s*boundary=(?:"([^"]{1,200})"|([^";\s]{1,200}))', re.IGNORECASE)


def boundary_of(content_type: str) -> bytes:
    if content_type.partition(";")[0].strip().lower() != "multipart/form-data":
        raise refusal(415, "send multipart/form-data with the parts settings and frame", field="Content-Type")
    if not (found := _BOUNDARY.search(content_type)):
        raise refusal(400, "Content-Type needs a boundary; let the HTTP client set this header", field="Content-Type")
    return (found[1] or found[2]).encode("latin-1")


class MultipartReader:
    """Feed it the body in chunks of any size. `open_part(name)` gives the sink for that part's bytes."""

    def __init__(self, boundary: bytes, open_part: Callable[[str], Sink]) -> None:
        self._parser = PushMultipartParser(boundary, header_charset="latin-1")  # A file's name may be in any encoding.
        self._open_part = open_part
        self._sink: Sink

    def feed(self, chunk: bytes) -> None:
        if chunk and not self._parser.closed:
            self._parse(chunk)

    def finish(self) -> None:
        self._parse(b"")

    def _parse(self, chunk: bytes) -> None:
        try:
            for event in self._parser.parse(chunk):
                if isinstance(event, MultipartSegment):
                    self._sink = self._open_part(event.name or "")
                elif event:
                    self._sink(event)
        except MultipartError as error:
            error.__traceback__ = None  # It refers to itself and to the frame, which would wait for a collection.
            cause = error.args[0] if chunk else "it ends before its closing boundary"
            raise refusal(400, f"the multipart body is malformed: {cause}") from None
