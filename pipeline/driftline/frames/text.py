"""CSV and other tables in text. pyarrow parses a regular one; any other is read line by line."""

import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from driftline.errors import FrameError
from driftline.frames.arrow import as_numpy
from driftline.frames.source import Chunk
from driftline.frames.text_layout import BLANKS, Line, cells_of, find_layout, lines_of
from driftline.frames.text_rows import EXACT_INTEGERS, proves_decimal_comma, read_rows

_SAMPLE_LINES = 20


class TextSource:
    def __init__(self, file: memoryview, decimal: str | None, suits: Callable[[list[str]], bool]) -> None:
        self._text = _as_utf8(file)
        self._decimal = decimal
        self._layout = find_layout(self._text, suits)
        self.names: Sequence[str] = self._layout.names

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        places = {name: self.names.index(name) for name in names}
        if (first := self._layout.first) is None:
            yield {name: np.empty(0) for name in names}
        else:
            yield self._regular(first, places) or read_rows(self._lines(first), self._layout, places, self._decimal)

    def _lines(self, first: Line) -> Iterator[Line]:
        return lines_of(self._text, first.start, first.number)

    def _regular(self, first: Line, places: dict[str, int]) -> Chunk | None:
        """None unless every line has the header's cells, and plain numbers in those that are needed."""
        separator, body = self._layout.separator, memoryview(self._text)[first.start :]
        if any(self._text.find(mark, first.start) >= 0 for mark in (b"#", b"%", b"/")):
            return None
        sample = [cells_of(line.text, separator) for line in islice(self._lines(first), _SAMPLE_LINES)]
        width = len(sample[0])
        if width < len(self.names):
            return None
        cells = [row[place] for row in sample for place in places.values() if place < len(row)]
        decimal = self._decimal or ("," if any(map(proves_decimal_comma, cells)) else ".")
        if separator == BLANKS and re.search(r"^\s|\s\s|\t|\s$", first.text):
            return self._aligned(first, places) if decimal == "." else None
        spare = [] if self._layout.open_ended else list(map(str, range(len(self.names), width)))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(body)),
                pyarrow.csv.ReadOptions(column_names=list(map(str, range(width)))),
                pyarrow.csv.ParseOptions(delimiter=separator),
                pyarrow.csv.ConvertOptions(
                    include_columns=[*map(str, places.values()), *spare],
                    column_types=dict.fromkeys(spare, pa.null()),
                    null_values=[""],
                    decimal_point=decimal,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = {name: table.column(str(place)) for name, place in places.items()}
        if any(column.null_count or column.type not in (pa.int64(), pa.float64()) for column in columns.values()):
            return None
        return {name: as_numpy(column.combine_chunks()) for name, column in columns.items()}

    def _aligned(self, first: Line, places: dict[str, int]) -> Chunk | None:
        """pyarrow takes no run of spaces for one separator."""
        (file := io.BytesIO(self._text)).seek(first.start)
        try:
            values = np.loadtxt(file, comments=None, ndmin=2)
        except ValueError:
            return None
        if values.shape[1] != len(self.names) or values.max() >= EXACT_INTEGERS:
            return None
        return {name: values[:, place] for name, place in places.items()}


def _as_utf8(file: memoryview) -> bytes:
    encoding = json.detect_encoding(bytes(file[:4]))
    text = bytes(file) if encoding == "utf-8" else str(file, encoding, "replace").encode()
    if b"\0" in text:
        raise FrameError("the file is none of .npz, Parquet, Arrow, ROOT and text, or it is damaged")
    return text
