"""Parquet and Arrow IPC (Feather) files."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftline.frames.arrow_size import FILE_MARK, inflated_size
from driftline.frames.source import BATCH_ROWS, Allowance, Chunk, Jagged, blaming_file, entries_per_chunk, not_numbers

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


class _Leaf(NamedTuple):
    path: tuple[str, ...]
    """A column, and the fields within it."""
    kind: Any
    depth: int
    """How many lists it lies in."""


def _leaves(kind: Any, path: tuple[str, ...], depth: int = 0) -> Iterator[_Leaf]:
    """In the order in which Parquet numbers its columns."""
    kind = getattr(kind, "storage_type", kind)
    if kind.num_fields == 0:
        yield _Leaf(path, kind, depth)
    elif isinstance(kind, pa.StructType):
        for field in kind:
            yield from _leaves(field.type, (*path, field.name), depth)
    else:
        for index in range(kind.num_fields):
            yield from _leaves(kind.field(index).type, path, depth + (1 if isinstance(kind, _LISTS) else 2))


class _Columnar:
    def __init__(self, schema: Any) -> None:
        self._schema = schema
        self._leaves = [leaf for field in schema for leaf in _leaves(field.type, (field.name,))]
        # Awkward writes an array that is no record as a column without a name.
        self.names: Sequence[str] = [".".join(filter(None, leaf.path)) for leaf in self._leaves]

    def _numeric(self, names: Sequence[str]) -> dict[str, _Leaf]:
        leaves = {name: self._leaves[self.names.index(name)] for name in names}
        for name, (_, kind, depth) in leaves.items():
            kind = kind.value_type if pa.types.is_dictionary(kind) else kind
            if depth > 1 or not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()):
                raise not_numbers(name, "nested lists" if depth > 1 else kind)
        return leaves

    def _chunks(self, batches: Iterable[Any], leaves: dict[str, _Leaf]) -> Iterator[Chunk]:
        empty = True
        for batch in batches:
            yield {name: _values(batch.column(leaf.path[0]), leaf.path[1:]) for name, leaf in leaves.items()}
            empty = False
        if empty:
            yield {name: np.empty(0) for name in leaves}


def _values(array: Any, path: tuple[str, ...]) -> NDArray[Any] | Jagged:
    """A missing number becomes NaN, and a missing list an empty one."""
    array = getattr(array, "storage", array)
    if isinstance(array.type, pa.StructType):
        return _values(array.flatten()[array.type.get_field_index(path[0])], path[1:])
    if isinstance(array.type, _LISTS):
        import pyarrow.compute as pc

        counts = pc.list_value_length(array)
        counts = counts.fill_null(0) if counts.null_count else counts
        return Jagged(as_numpy(counts), np.asarray(_values(array.flatten(), path)))
    return as_numpy(array)


def as_numpy(array: Any) -> NDArray[Any]:
    """`to_numpy` imports pandas, which takes longer than most files take to read."""
    if array.null_count or not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    return np.from_dlpack(array)


class ParquetSource(_Columnar):
    def __init__(self, file: memoryview, allowance: Allowance) -> None:
        import pyarrow.parquet as pq

        self._allowance = allowance
        with blaming_file("Parquet"):
            self._file = pq.ParquetFile(pa.BufferReader(pa.py_buffer(file)), pre_buffer=True)
            super().__init__(self._file.schema_arrow)

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        leaves, indices = self._numeric(names), [self.names.index(name) for name in names]
        with blaming_file("Parquet"):
            about = self._file.metadata
            groups = range(about.num_row_groups)
            # `column` aborts the process if a column's description is damaged. Pre-buffering meets each, and raises.
            next(self._file.reader.iter_batches(0, groups, indices), None)
            parts = [about.row_group(group).column(index) for group in groups for index in indices]
            self._allowance.require(sum(max(0, part.total_uncompressed_size, 8 * part.num_values) for part in parts))
            rows = sum(part.num_values for part in parts) // len(names)
            step = min(entries_per_chunk(about.num_rows, rows), max(about.num_rows, 1))
            yield from self._chunks(self._file.reader.iter_batches(step, groups, indices), leaves)


class IpcSource(_Columnar):
    def __init__(self, file: memoryview, allowance: Allowance) -> None:
        self._buffer = pa.py_buffer(file)
        self._open = pa.ipc.open_file if file[: len(FILE_MARK)] == FILE_MARK else pa.ipc.open_stream
        with blaming_file("Arrow"):
            allowance.require(inflated_size(self._buffer))
            super().__init__(self._open(self._buffer).schema)

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        leaves = self._numeric(names)
        with blaming_file("Arrow"):
            fields = sorted({self._schema.get_field_index(leaf.path[0]) for leaf in leaves.values()})
            batches = reader = self._open(self._buffer, options=pa.ipc.IpcReadOptions(included_fields=fields))
            if self._open is pa.ipc.open_file:
                batches = map(reader.get_batch, range(reader.num_record_batches))
            yield from self._chunks(_merged(batches), leaves)


def _merged(batches: Iterable[Any]) -> Iterator[Any]:
    """Writers make small batches, which pyarrow joins faster than NumPy does."""
    pending, nbytes = [], 0
    for batch in batches:
        batch.validate(full=True)  # Reading takes a file's offsets on trust.
        pending.append(batch)
        nbytes += batch.get_total_buffer_size()
        if nbytes >= 4 * batch.num_columns * BATCH_ROWS:
            yield pa.concat_batches(pending)
            pending, nbytes = [], 0
    if pending:
        yield pa.concat_batches(pending)
