"""`driftline plot`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from pydantic import ValidationError

from driftline import Timing, trace
from driftline.errors import InputError, SettingsError
from driftline.tpc.display import Source, View, scene, spectra
from driftline.tpc.display.source import meta_of
from driftline_service.cli.quality import judge, read_columns
from driftline_service.plots.event import event_figure
from driftline_service.plots.figures import format_of, save
from driftline_service.plots.quality import quality_figure
from driftline_service.plots.spectra import spectra_figure
from driftline_service.plots.timeline import timeline_figure
from driftline_service.settings_files import read_calibration
from driftline_service.views.frames import read_clusters


def main(arguments: Namespace) -> None:
    format_of(arguments.output)
    file: Path = arguments.file
    match arguments.kind:
        case "event":
            figure = _event(arguments)
        case "spectra":
            figure = spectra_figure(spectra(Source(read_columns(file))), file.name)
        case "timeline":
            figure = _timeline(file)
        case _:
            figure = quality_figure(judge(file, arguments), file.name)
    save(figure, arguments.output)
    print(f"Wrote {arguments.output}")


def _event(arguments: Namespace) -> Figure:
    try:
        view = View(**{name: value for name in View.model_fields if (value := getattr(arguments, name)) is not None})
    except ValidationError as error:
        raise SettingsError.from_validation(error) from None
    result = read_columns(arguments.file)
    frame = read_clusters(arguments.frame, json.dumps(meta_of(result)["settings"])) if arguments.frame else None
    calibration = read_calibration(arguments.calibration) if arguments.calibration else None
    return event_figure(scene(Source(result, frame, calibration), view), arguments.file.name, arguments.colour)


def _timeline(file: Path) -> Figure:
    try:
        return timeline_figure(_trace_in(file.read_text()), file.name)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{file} holds no trace, and no lines of driftline run --json") from None


def _trace_in(text: str) -> Any:
    if '"traceEvents"' in text:
        return json.loads(text)
    lines = map(json.loads, text.splitlines())
    return trace((line["file"], Timing.model_validate(line["timing"])) for line in lines if "timing" in line)
