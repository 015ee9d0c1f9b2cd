"""A job's settings, from a file and flags."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from driftline.errors import SettingsError
from driftline.tpc.geometry import PRESETS
from driftline_service.settings_files import read_settings


def settings_from(arguments: Namespace) -> dict[str, Any]:
    settings = read_settings(arguments.settings) if arguments.settings else {}
    flags: dict[tuple[str, ...], object] = {
        ("detector", "geometry"): arguments.geometry and geometry_from(arguments.geometry),
        ("detector", "bz"): arguments.bz,
        **{("file", "columns", column): name for column, name in _once(arguments.column, "--column").items()},
        **{("file", "where", name): value for name, value in _once(arguments.where, "--where").items()},
        **{("file", name): getattr(arguments, name) for name in ("length_unit", "table", "tree", "decimal")},
    }
    for (*parents, key), value in flags.items():
        if value is not None:
            _section(settings, parents)[key] = value
    if arguments.chain == "tpc" and "detector" not in settings and not arguments.settings:
        raise SettingsError("give the detector, with --geometry and --bz or in a file of --settings", field="detector")
    return settings


def geometry_from(name: str) -> str | dict[str, Any]:
    if name in PRESETS:
        return name
    if not Path(name).exists():
        raise SettingsError(f"--geometry: {name!r} is neither a file nor {' or '.join(PRESETS)}", field="geometry")
    return read_settings(Path(name))


def _once(pairs: list[tuple[str, str]], flag: str) -> dict[str, str]:
    if len(set(pairs)) > len(dict(pairs)):
        raise SettingsError(f"{flag} gives one name two values; it takes one for each")
    return dict(pairs)


def _section(settings: dict[str, Any], path: list[str]) -> dict[str, Any]:
    for key in path:
        settings = settings.setdefault(key, {})
        if not isinstance(settings, dict):
            raise SettingsError(f"{key}: must be an object", field=key)
    return settings
