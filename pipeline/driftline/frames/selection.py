"""Which of a file's columns make which input table."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from driftline.errors import FrameError, SettingsError
from driftline.frames.options import UNITS_PER_CM, FileOptions
from driftline.frames.schema import Schema
from driftline.frames.source import listing

EVENT = "event"
LENGTHS = ("x", "y", "z")

_UNIT = re.compile(r" ?(?:[\[(] ?(um|mm|cm|m) ?[\])]|[_/ ](um|mm|cm))$")
# To overlook an event column is to merge events, so all its usual spellings count.
_EVENT = re.compile(r"[fi]?_?(?:event|evt|ev)[ _.-]?(?:id|no|nr|nb|num|number|idx|index|#)?\.?")
_RUN = re.compile(r"[fi]?_?run[ _.-]?(?:id|no|nr|nb|num|number)?\.?")


class Selection(NamedTuple):
    table: str
    columns: dict[str, str]
    """The file's name for each of the table's columns."""
    where: dict[str, float]
    units_per_cm: dict[str, float]
    run: str | None
    """Event numbers start again with each run."""

    def needed(self) -> list[str]:
        return list(dict.fromkeys([*self.columns.values(), *self.where, *([self.run] if self.run else [])]))


class _Names:
    """A file's column names, found whatever their letter case or unit."""

    def __init__(self, names: Sequence[str]) -> None:
        self.all = names
        self.by_key: dict[str, list[str]] = {}
        for name in names:
            self.by_key.setdefault(_UNIT.sub("", _plain(name)), []).append(name)

    def only(self, found: Sequence[str], wanted: str) -> str:
        if len(found) > 1:
            raise FrameError(f"{listing(found)} could each be {wanted}; pick one with --column (file.columns)")
        return found[0]

    def given(self, name: str) -> str:
        """A name that the user gave. A branch may go without its parents."""
        plain = _plain(name)
        found = (
            [own for own in self.all if own == name]
            or [own for own in self.all if _plain(own) == plain]
            or [own for own in self.all if _plain(own).endswith((f"/{plain}", f".{plain}"))]
        )
        if not found:
            raise FrameError(f"the file has no column {name[:60]!r}; it has {listing(self.all)}")
        return self.only(found, repr(name[:60]))

    def like(self, pattern: re.Pattern[str]) -> list[str]:
        return [name for name in self.all if pattern.fullmatch(re.split(r"[./](?=\w)", _plain(name))[-1])]

    def prefixes(self, columns: Sequence[str], table: str) -> list[str]:
        """Such as "hits." or "hit_", under which the file has all of these columns."""
        for prefix in ("", f"{table}."):
            if all(prefix + column in self.by_key for column in columns):
                return [prefix]
        ends = tuple(mark + columns[0] for mark in "./_")
        prefixes = (key.removesuffix(columns[0]) for key in self.by_key if key.endswith(ends))
        return [prefix for prefix in prefixes if all(prefix + column in self.by_key for column in columns)]


def _plain(name: str) -> str:
    return " ".join(name.casefold().replace("\N{GREEK SMALL LETTER MU}", "u").split())


def select(file_names: Sequence[str], schemas: Sequence[Schema], options: FileOptions) -> Selection:
    names = _Names(file_names)
    given = {column.strip().lower(): name for column, name in options.columns.items()}
    schema, prefix = _match(names, _possible(schemas, given, options.table), given)
    columns = {column: names.given(name) for column, name in given.items() if name}
    taken = set(columns.values())
    if len(taken) < len(columns):
        raise SettingsError("file.columns: two columns are given the same column of the file", field="file.columns")
    for column, about in schema.columns.items():
        found = names.by_key.get(prefix + column, [])
        if column == EVENT and not found:
            found = names.like(_EVENT)
        if column not in given and (found := [name for name in found if name not in taken]):
            columns[column] = names.only(found, column)
        elif column not in columns and not about.optional:
            raise FrameError(f"no column of the file is left for {column}; name one with --column (file.columns)")
    where = {names.given(name): value for name, value in options.where.items()}
    if EVENT not in {*schema.columns, *given} and (events := set(names.like(_EVENT)) - {*where, *columns.values()}):
        cure = "take one with --where, or all as one with --column event="
        raise FrameError(f"{schema.name} cannot keep apart the events in {listing(sorted(events))}; {cure}")
    runs = names.like(_RUN) if EVENT in columns else []
    return Selection(schema.name, columns, where, _units(schema, columns, options), runs[0] if runs else None)


def _possible(schemas: Sequence[Schema], given: dict[str, str], table: str | None) -> list[Schema]:
    named = [schema for schema in schemas if table in (None, schema.name)]
    if not named:
        raise SettingsError(f"file.table: use {' or '.join(schema.name for schema in schemas)}", field="file.table")
    if possible := [schema for schema in named if all(given.get(name) == "" for name in given.keys() - schema.columns)]:
        return possible
    known = "; ".join(f"{schema.name} has {' '.join(schema.columns)}" for schema in named)
    raise SettingsError(f"file.columns: no table has {listing(given)}; {known}", field="file.columns")


def _match(names: _Names, schemas: Sequence[Schema], given: dict[str, str]) -> tuple[Schema, str]:
    lacking = {
        schema.name: [name for name, column in schema.columns.items() if not column.optional and name not in given]
        for schema in schemas
    }
    matches = [(schema, prefix) for schema in schemas for prefix in names.prefixes(lacking[schema.name], schema.name)]
    if not matches:
        needs = ", or ".join(f"{' '.join(columns)} for {table}" for table, columns in lacking.items())
        cure = "name them as in --column x=NAME (file.columns)"
        raise FrameError(f"the file's columns are {listing(names.all)}, but it needs {needs}; {cure}")
    if len(matches) > 1:
        found = listing(f"{schema.name} from {prefix}*" if prefix else schema.name for schema, prefix in matches)
        raise FrameError(f"the file could give {found}; pick with --table or --column (file.table, file.columns)")
    return matches[0]


def _units(schema: Schema, columns: dict[str, str], options: FileOptions) -> dict[str, float]:
    lengths = [column for column in LENGTHS if column in columns]
    if options.length_unit and not lengths:
        raise SettingsError(f"file.length_unit: {schema.name} has no x, y or z", field="file.length_unit")
    units = {}
    for column in lengths:
        stated = (match := _UNIT.search(_plain(columns[column]))) and (match[1] or match[2])
        if stated and options.length_unit not in (None, stated):
            fault = f"is {options.length_unit}, but the file has {columns[column][:60]!r}"
            raise SettingsError(f"file.length_unit: {fault}", field="file.length_unit")
        if (unit := stated or options.length_unit or "cm") != "cm":
            units[column] = UNITS_PER_CM[unit]
    return units
