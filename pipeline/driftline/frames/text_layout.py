"""Where a text file's table begins, what its columns are called, and what separates them."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from driftline.errors import FrameError

MAX_LINES_ABOVE, MAX_BYTES_ABOVE = 1000, 1 << 18
MAX_LINE_BYTES = 1 << 16
BLANKS = " "
"""As a separator, any run of spaces and tabs."""

_SEPARATORS = (";", "\t", "|", ",", BLANKS)
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|$)")
_COMMENT = re.compile(r"\s*(?:#|//|%|```)[#/%\s]*")
_LABEL = re.compile(r"[\w ]{1,20}:\s+")  # as in "# columns: x y z"
_NAME_WITH_UNIT = re.compile(r"""("[^"]*"|\S+(?:\s[\[(]\w{1,3}[\])])?)""")
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:[eEdD][-+]?\d+)?")
_EMPTY = re.compile(r"""[\s;,|"]*""")


class Line(NamedTuple):
    number: int
    start: int
    text: str


class Layout(NamedTuple):
    names: list[str]
    separator: str
    first: Line | None
    """The first row of values."""
    open_ended: bool
    """The last name, such as `(trackId)+`, stands for any number of values."""


def lines_of(text: bytes, start: int = 0, first_number: int = 1) -> Iterator[Line]:
    """Those that hold anything. Names and numbers are ASCII, so a title in another encoding does no harm."""
    for number, match in enumerate(_LINE.finditer(text, start), first_number):
        if match.end() - match.start() > MAX_LINE_BYTES:
            raise FrameError(f"line {number} is longer than {MAX_LINE_BYTES} bytes; give a table with a row a line")
        if not _EMPTY.fullmatch(line := match[1].decode(errors="replace")):
            yield Line(number, match.start(), line)


def is_comment(line: str) -> bool:
    """A spreadsheet's errors, such as #N/A, begin like comments."""
    return bool(_COMMENT.match(line)) and not re.match(r"#[A-Z/0]+(?:[!?]|/A)", line)


def cells_of(line: str, separator: str) -> list[str]:
    if separator == BLANKS:
        line = " ".join(line.split())
    if '"' not in line:
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def filled(cells: list[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    return next((count for count in range(len(cells), 0, -1) if cells[count - 1].strip()), 0)


def find_layout(text: bytes, suits: Callable[[list[str]], bool]) -> Layout:
    """The header is the line that has the columns that the job needs. Failing that, the likeliest is returned."""
    head = list(islice(takewhile(lambda line: line.start < MAX_BYTES_ABOVE, lines_of(text)), MAX_LINES_ABOVE))
    if not head:
        raise FrameError("the file is empty")
    # Of several comments that name the columns, the header is the last.
    found: tuple[list[str], str] | None = None
    for line in head:
        if _is_values(line.text):
            if found:
                return _layout(*found, line)
        elif header := next((header for header in _headers(line.text) if suits(header[0])), None):
            found = header
        elif found and not is_comment(line.text):
            return _layout(*found, line)
    return _layout(*found, None) if found else _likeliest(head, suits)


def _likeliest(head: list[Line], suits: Callable[[list[str]], bool]) -> Layout:
    at = next((at for at, line in enumerate(head) if _is_values(line.text)), None)
    if at is None:
        return _layout(*max(_headers(head[0].text), key=lambda header: len(header[0])), None)
    separator = max(_SEPARATORS, key=lambda separator: _count_numbers(cells_of(head[at].text, separator)))
    places = [str(place + 1) for place in range(filled(cells_of(head[at].text, separator)))]
    if at and not suits(places):
        for names, own in _headers(head[at - 1].text):
            if len(names) == len(places):
                return _layout(names, own, head[at])
    return Layout(places, separator, head[at], False)


def _count_numbers(cells: list[str]) -> int:
    """0 unless most cells are numbers."""
    count = sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in cells)
    return count if 2 * count > filled(cells) else 0


def _is_values(line: str) -> bool:
    return not is_comment(line) and any(_count_numbers(cells_of(line, separator)) for separator in _SEPARATORS)


def _headers(line: str) -> Iterator[tuple[list[str], str]]:
    """The names that a line would give, with each separator."""
    if comment := _COMMENT.match(line):
        line = line[comment.end() :]
        line = line[label.end() :] if (label := _LABEL.match(line)) else line
    for separator in _SEPARATORS:
        if separator == BLANKS or separator in line:
            cells = _NAME_WITH_UNIT.findall(line) if separator == BLANKS else cells_of(line, separator)
            yield [cell.strip().strip("\"'") for cell in cells[: filled(cells)]], separator


def _layout(names: list[str], separator: str, first: Line | None) -> Layout:
    """A header in a comment need not have the separator of the rows, as with `numpy.savetxt`."""
    if first and len(cells_of(first.text, separator)) < len(names):
        separator = next((own for own in _SEPARATORS if filled(cells_of(first.text, own)) == len(names)), separator)
    elif first and separator == BLANKS:
        separator = next(
            (own for own in _SEPARATORS if _count_numbers(cells_of(first.text, own)) == len(names)), BLANKS
        )
    return Layout(names, separator, first, bool(names) and names[-1].endswith((")+", ")*", "...")))
