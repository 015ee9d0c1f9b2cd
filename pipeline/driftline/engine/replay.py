"""A job in one file: its chain, settings, calibration and frame."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from driftline.engine.calibration import UNCALIBRATED, Calibration
from driftline.engine.result import VERSION
from driftline.errors import FrameError
from driftline.frames.schema import Columns

REPLAY_FORMAT = 1
MANIFEST, FRAME, CALIBRATION = "replay.json", "frame/", "calibration/"


class _Versioned(BaseModel):
    format: int


class _Manifest(_Versioned):
    software: str
    chain: str
    settings: dict[str, Any]
    calibration: str | None
    """Its name."""


class Replay(NamedTuple):
    """`engine.run(replay.frame, replay.settings, replay.chain, calibration=replay.calibration)` runs it again."""

    chain: str
    settings: str
    """JSON."""
    frame: Columns
    calibration: Calibration = UNCALIBRATED

    def arrays(self) -> Columns:
        """The bundle, to be saved as an `.npz`."""
        manifest = _Manifest(
            format=REPLAY_FORMAT,
            software=f"driftline {VERSION}",
            chain=self.chain,
            settings=json.loads(self.settings),
            calibration=None if self.calibration is UNCALIBRATED else self.calibration.name,
        )
        return {
            MANIFEST: np.frombuffer(manifest.model_dump_json().encode(), np.uint8),
            **{FRAME + name: column for name, column in self.frame.items()},
            **{CALIBRATION + name: array for name, array in self.calibration.items()},
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self | None:
        """The job in an `.npz`'s arrays, or None if they are no bundle."""
        if MANIFEST not in arrays:
            return None
        text = arrays[MANIFEST].tobytes()
        try:
            if (found := _Versioned.model_validate_json(text).format) != REPLAY_FORMAT:
                raise FrameError(f"the replay bundle has format {found}, but this version reads {REPLAY_FORMAT}")
            manifest = _Manifest.model_validate_json(text)
        except ValidationError as error:
            raise FrameError(f"the bundle's {MANIFEST} is damaged: {error.errors()[0]['msg']}") from None
        frame, maps = (
            {name.removeprefix(folder): array for name, array in arrays.items() if name.startswith(folder)}
            for folder in (FRAME, CALIBRATION)
        )
        calibration = UNCALIBRATED if manifest.calibration is None else Calibration(manifest.calibration, maps)
        return cls(manifest.chain, json.dumps(manifest.settings), frame, calibration)
