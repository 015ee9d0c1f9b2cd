"""Reading text line by line: what is untidy is passed over, and what is doubtful is refused with its line."""

import re
from array import array
from collections.abc import Iterable

import numpy as np

from driftline.errors import FrameError
from driftline.frames.source import Chunk
from driftline.frames.text_layout import Layout, Line, cells_of, filled, is_comment

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_WITH_COMMA = re.compile(r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?")
_NEW_EVENT = re.compile(r"\b(?:event|evt)\w{0,7}\W{0,3}\d", re.IGNORECASE)
# Fortran writes its exponents with a D.
_PLAIN = str.maketrans({",": ".", "\N{MINUS SIGN}": "-", "D": "e", "d": "e", "_": "?"})
EXACT_INTEGERS = 2**53


def proves_decimal_comma(cell: str) -> bool:
    """1,234 does not: it may be a thousand and more."""
    return bool(_WITH_COMMA.fullmatch(cell.strip())) and not _GROUPED.fullmatch(cell.strip())


def read_rows(lines: Iterable[Line], layout: Layout, places: dict[str, int], decimal: str | None) -> Chunk:
    columns = {name: array("d") for name in places}
    marks = _DecimalMarks(decimal)
    for line in lines:
        if is_comment(line.text):
            if _NEW_EVENT.search(line.text):
                raise FrameError(f"line {line.number} seems to begin another event; give the rows an event column")
            continue
        cells = _row(line, layout, max(places.values()))
        for name, place in places.items():
            cell = cells[place].strip()
            try:
                value = float(cell.translate(_PLAIN))
            except ValueError:
                advice = _advice(cell, is_first=line == layout.first)
                raise FrameError(f"{_at(line, name, cell)}, which is not a number{advice}") from None
            if abs(value) >= EXACT_INTEGERS and cell.isdigit():
                raise FrameError(f"{_at(line, name, cell)}, which has too many digits to be kept exactly")
            marks.note(line, name, cell)
            columns[name].append(value)
    marks.require_certain()
    return {name: np.frombuffer(column) for name, column in columns.items()}


def _row(line: Line, layout: Layout, last_place: int) -> list[str]:
    cells, width = cells_of(line.text, layout.separator), len(layout.names)
    if len(cells) > last_place and (
        len(cells) >= width - 1 if layout.open_ended else len(cells) == width or filled(cells) <= width < len(cells)
    ):
        return cells
    comma = layout.separator == "," and len(cells) > width
    advice = "; a number with a comma needs quotes, or another separator" if comma else ""
    raise FrameError(f"line {line.number}, {line.text[:60]!r}, has {len(cells)} cells for {width} columns{advice}")


def _advice(cell: str, is_first: bool) -> str:
    if re.search(r"\d[\s.,']\d{3}\b", cell):
        return "; write it with no separator of thousands"
    return "; a unit goes in the column's name, as in x [mm]" if is_first and re.fullmatch(r"\D{1,5}", cell) else ""


def _at(line: Line, name: str, cell: str) -> str:
    return f"line {line.number} has {cell[:40]!r} for {name[:60]!r}"


class _DecimalMarks:
    """A file has one decimal mark, and no separator of thousands."""

    def __init__(self, stated: str | None) -> None:
        self._seen = {stated: f"file.decimal is {stated!r}"} if stated else {}
        self._certain = stated is not None

    def note(self, line: Line, name: str, cell: str) -> None:
        if mark := "," if "," in cell else "." if "." in cell else None:
            self._certain = self._certain or mark == "." or proves_decimal_comma(cell)
            if mark not in self._seen:
                for other in self._seen.values():
                    cure = "write numbers with one decimal mark and no separator of thousands"
                    raise FrameError(f"{_at(line, name, cell)}, but {other}; {cure}")
                self._seen[mark] = _at(line, name, cell)

    def require_certain(self) -> None:
        if self._seen and not self._certain:
            cure = "if it is a decimal comma, say so with --decimal , (file.decimal)"
            raise FrameError(f"{self._seen[',']}, whose comma may separate thousands; {cure}")
