"""Settings and calibrations as files on the user's side."""

import io
import json
import re
import tomllib
from pathlib import Path
from typing import Any

from driftline import Calibration
from driftline.errors import SettingsError
from driftline_service.calibrations.version import parse_calibration


def read_settings(path: Path) -> dict[str, Any]:
    """JSON or TOML, by the suffix or else by the first character."""
    raw, suffix = path.read_bytes(), path.suffix.lower()
    # Keys and values are ASCII, so a comment in another encoding does no harm.
    text = io.TextIOWrapper(io.BytesIO(raw), json.detect_encoding(raw), "replace").read()
    is_json = suffix == ".json" or (suffix != ".toml" and text.lstrip().startswith("{"))
    if not text.strip():
        raise SettingsError(f"{path} is empty")
    try:
        settings = json.loads(text, object_pairs_hook=_without_repeats) if is_json else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise SettingsError(
            f"{path} is not valid {'JSON' if is_json else 'TOML'}: {error}{_quote(text, error)}"
        ) from None
    if not isinstance(settings, dict):
        raise SettingsError(f"{path} must hold a JSON object")
    return settings


def _quote(text: str, error: Exception) -> str:
    """Both parsers give a line and a column, which say little about a character that cannot be seen."""
    if not (place := re.search(r"line (\d+),? column (\d+)", str(error))):
        return ""
    line, column = text.split("\n")[int(place[1]) - 1], int(place[2])
    return f", in {line[max(0, column - 30) : column + 30]!r}"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} comes twice")
        found[key] = value
    return found


def read_calibration(path: Path) -> Calibration:
    try:
        return parse_calibration(path.stem, memoryview(path.read_bytes()))
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}", field="calibration") from None
