"""Maps and constants that many jobs share."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from driftline.errors import SettingsError


class Calibration(Mapping[str, NDArray[Any]]):
    """Named arrays of any shape. It keeps read-only copies, so a job sees one version from its start to its end.

    `version` is a digest of the content. A step gets the job's calibration by taking a parameter of this type.
    """

    def __init__(self, name: str, arrays: Mapping[str, ArrayLike]) -> None:
        self.name = name
        self._arrays = {key: np.array(arrays[key], order="C") for key in sorted(arrays)}
        digest = hashlib.sha256()
        for key, array in self._arrays.items():
            if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
                raise SettingsError(f"calibration: {key[:40]} must hold finite numbers", field="calibration")
            array.flags.writeable = False
            digest.update(repr((key, array.dtype.str, array.shape)).encode())
            digest.update(array.data)
        self.version = digest.hexdigest()[:16]

    def __getitem__(self, key: str) -> NDArray[Any]:
        return self._arrays[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)


UNCALIBRATED = Calibration("", {})
