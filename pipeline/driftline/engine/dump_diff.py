"""Where two dumps of one job part ways."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from driftline.engine.debugging import DUMP_FORMAT, DUMP_MANIFEST
from driftline.errors import InputError
from driftline.frames.npz import read_npz
from driftline.frames.schema import Columns


class Difference(NamedTuple):
    step: str
    array: str
    how: str
    only_in_order: bool = False
    """Lists that threads fill through atomics come in any order."""


class _Manifest(BaseModel):
    format: int


def _steps(folder: Path) -> dict[str, Path]:
    """The files by step, in running order."""
    names = {path: path.stem.partition("-") for path in folder.glob("*-*.npz")}
    found = sorted((int(number), step, path) for path, (number, _, step) in names.items() if number.isdecimal())
    if not found:
        raise InputError(f"{folder} holds no step's dump; give a job's folder, such as job-1")
    return {step: path for _, step, path in found}


def _read(path: Path) -> Columns:
    arrays = read_npz(path.read_bytes())
    try:
        found = _Manifest.model_validate_json(arrays.pop(DUMP_MANIFEST).tobytes()).format
    except (KeyError, ValidationError):
        raise InputError(f"{path} is no step's dump") from None
    if found != DUMP_FORMAT:
        raise InputError(f"{path} has format {found}, but this version reads {DUMP_FORMAT}")
    return arrays


def _unequal(first: NDArray[Any], second: NDArray[Any], tolerance: float) -> NDArray[np.bool_]:
    if first.dtype.kind != "f":
        return np.asarray(first != second)
    with np.errstate(over="ignore"):
        return np.asarray(~np.isclose(first, second, rtol=tolerance, atol=tolerance, equal_nan=True))


def _compare(step: str, name: str, one: Columns, other: Columns, tolerance: float) -> Difference | None:
    if name not in one or name not in other:
        return Difference(step, name, "is in only one of them")
    first, second = one[name].ravel(), other[name].ravel()
    if (len(first), first.dtype) != (len(second), second.dtype):
        return Difference(step, name, f"holds {len(first)} {first.dtype} against {len(second)} {second.dtype}")
    if not len(places := np.flatnonzero(_unequal(first, second, tolerance))):
        return None
    if not _unequal(np.sort(first), np.sort(second), tolerance).any():
        return Difference(step, name, "holds the same values in another order", only_in_order=True)
    at = places[0]
    how = f"differs in {len(places)} of {len(first)} elements, first in {at}: {first[at]!s} against {second[at]!s}"
    return Difference(step, name, how)


def dump_differences(first: Path, second: Path, tolerance: float = 0.0) -> Iterator[Difference]:
    """In running order, for the steps in both jobs' folders. `tolerance` is for floats, relative and absolute."""
    ones, others = _steps(first), _steps(second)
    if not ones.keys() & others.keys():
        raise InputError(f"{first} and {second} have no step in common")
    for step in (step for step in ones if step in others):
        one, other = _read(ones[step]), _read(others[step])
        yield from filter(None, (_compare(step, name, one, other, tolerance) for name in one | other))
