"""Chains, and the operator's presets of their settings, as models."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from driftline import Chain
from driftline.engine.tables import schema_of
from driftline.errors import SettingsError
from driftline.frames.schema import Column
from driftline_service.api.form import DEFAULT_CHAIN
from driftline_service.chains import Chains
from driftline_service.kserve.exchange import DATATYPES, VERSION
from driftline_service.kserve.statistics import Statistics
from driftline_service.problems import refusal
from driftline_service.settings_files import read_settings

PLATFORM = "driftline"
_PRESET = re.compile(r"([A-Za-z0-9][\w.-]{0,63})(?::([^=]+))?=(.+)", re.ASCII)


class Model:
    def __init__(self, name: str, chain: Chain[Any], preset: str | None = None) -> None:
        self.name, self.chain, self._preset = name, chain, preset
        self.statistics = Statistics()

    @cached_property
    def inputs(self) -> dict[str, Column]:
        return _columns(self.chain.inputs)

    @cached_property
    def outputs(self) -> dict[str, Column]:
        return _columns(self.chain.outputs) | {"meta.json": Column(np.dtype(np.uint8), "JSON text")}

    def settings(self, given: str | None) -> str:
        if self._preset and given is not None:
            raise refusal(400, f"the settings of {self.name} are fixed; to give your own, use {self.chain.name}")
        return self._preset or given or "{}"

    def metadata(self) -> dict[str, Any]:
        inputs, outputs = (
            [{"name": name, "datatype": DATATYPES[column.dtype], "shape": _shape(column)} for name, column in side]
            for side in (self.inputs.items(), self.outputs.items())
        )
        return {"name": self.name, "versions": [VERSION], "platform": PLATFORM, "inputs": inputs, "outputs": outputs}

    def config(self) -> dict[str, Any]:
        """Triton's `ModelConfig`. A frame holds one table, so where there are several, no input is always needed."""
        is_choice = len(self.chain.inputs) > 1
        return {
            "name": self.name,
            "platform": PLATFORM,
            "backend": PLATFORM,
            "max_batch_size": 0,
            "input": [
                _declared(name, column) | {"optional": is_choice or column.optional}
                for name, column in self.inputs.items()
            ],
            "output": [_declared(name, column) for name, column in self.outputs.items()],
            "parameters": {"settings": {"string_value": self._preset}} if self._preset else {},
        }


class Models:
    """Each of `presets` is `NAME=FILE` or `NAME:CHAIN=FILE`."""

    def __init__(self, chains: Chains, presets: Iterable[str]) -> None:
        self.all = {name: Model(name, chain) for name, chain in chains.items()}
        for preset in presets:
            try:
                model = _load(preset, chains)
                if model.name in self.all or model.name == "stats":
                    raise SettingsError(f"the name {model.name} is taken")
            except SettingsError as error:
                raise SettingsError(f"--preset {preset}: {error}") from None
            self.all[model.name] = model

    def find(self, name: str, version: str | None) -> Model:
        if name not in self.all:
            raise refusal(404, f"there is no model {name[:64]!r}; use {' or '.join(self.all)}")
        if version not in (None, VERSION):
            raise refusal(404, f"{name} has only version {VERSION}")
        return self.all[name]


def _load(preset: str, chains: Chains) -> Model:
    if not (parts := _PRESET.fullmatch(preset)):
        raise SettingsError("give NAME=FILE or NAME:CHAIN=FILE, with a name of letters, digits and _.-")
    name, chain, file = parts.groups(DEFAULT_CHAIN)
    if chain not in chains:
        raise SettingsError(f"{chain} is no chain; use {' or '.join(chains)}")
    chains[chain].parse_settings(settings := json.dumps(read_settings(Path(file)), default=str))
    return Model(name, chains[chain], settings)


def _columns(tables: Mapping[str, type]) -> dict[str, Column]:
    return {
        f"{table}.{name}": column
        for table, kind in tables.items()
        for name, column in schema_of(table, kind).columns.items()
    }


def _shape(column: Column) -> list[int]:
    return [-1] if column.width == 1 else [-1, column.width]


def _declared(name: str, column: Column) -> dict[str, Any]:
    return {"name": name, "data_type": f"TYPE_{DATATYPES[column.dtype]}", "dims": _shape(column)}
