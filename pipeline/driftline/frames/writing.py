"""A result as the files of one format."""

import io
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from driftline.errors import InputError
from driftline.frames.convert import META, narrowed, tables_of
from driftline.frames.npz import NpzWriter
from driftline.frames.schema import Columns

SUFFIXES = (".npz", ".parquet", ".arrow", ".feather", ".root", ".csv")
Writer = Callable[[BinaryIO], object]


def suffix_of(path: Path) -> str:
    """A name without one, such as a pipe's, gets an .npz."""
    suffix = path.suffix.lower() or ".npz"
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: a result's name ends in one of {', '.join(SUFFIXES)}")
    return suffix


def result_files(path: Path, result: Mapping[str, NDArray[Any]]) -> dict[Path, Writer]:
    """Where a file holds one table, `path` gets the first, and each other lies beside it, as in `result.hits.csv`."""
    suffix, tables = suffix_of(path), tables_of(result)
    meta = result[META].tobytes() if META in result else b"{}"
    if suffix == ".npz":
        return {path: NpzWriter(result).write_to}
    if suffix == ".root":
        return {path: partial(_write_root, tables, meta)}
    write = {".csv": _write_csv, ".parquet": _write_parquet}.get(suffix, _write_ipc)
    files: dict[Path, Writer] = {
        path.with_name(f"{path.stem}.{name}{path.suffix}") if at else path: partial(write, columns, meta)
        for at, (name, columns) in enumerate(tables.items())
    }
    if suffix == ".csv":
        files[path.with_name(f"{path.stem}.{META}")] = lambda file: file.write(meta)
    return files


def _arrow_table(columns: Columns, meta: bytes) -> Any:
    import pyarrow as pa

    arrays = {
        name: values if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        for name, values in columns.items()
    }
    return pa.table(arrays, metadata={META: meta})


def _write_parquet(columns: Columns, meta: bytes, file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    pq.write_table(_arrow_table(columns, meta), file)


def _write_ipc(columns: Columns, meta: bytes, file: BinaryIO) -> None:
    import pyarrow as pa

    table = _arrow_table(columns, meta)
    with pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)


def _write_csv(columns: Columns, meta: bytes, file: BinaryIO) -> None:
    import pyarrow.csv

    columns = narrowed(columns)
    # A spreadsheet would take a name that begins with one of these for a formula.
    names = [f"'{name}" if name.startswith(tuple("=+-@\t\r")) else name for name in columns]
    pyarrow.csv.write_csv(_arrow_table(columns, meta).rename_columns(names), file)


def _write_root(tables: Mapping[str, Columns], meta: bytes, file: BinaryIO) -> None:
    """TTrees, which every version of ROOT reads. uproot reads back what it writes, and then closes the file."""
    import uproot

    with uproot.recreate(buffer := _KeptOpen()) as root:
        for name, columns in tables.items():
            types = {column: np.dtype((values.dtype, values.shape[1:])) for column, values in columns.items()}
            tree = root.mktree(name, types)
            if len(next(iter(columns.values()))):
                tree.extend(columns)
        root["meta"] = meta.decode()
    file.write(buffer.getbuffer())


class _KeptOpen(io.BytesIO):
    def close(self) -> None:
        pass
