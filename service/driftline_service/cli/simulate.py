"""`driftline simulate`."""

import json
from argparse import Namespace
from pathlib import Path

from driftline.frames.npz import NpzWriter
from driftline.tpc.simulation import Imperfections, simulate
from driftline_service.cli.report import row_counts
from driftline_service.cli.settings import geometry_from
from driftline_service.files import atomic_file


def main(arguments: Namespace) -> None:
    simulation = simulate(
        arguments.collision,
        seed=arguments.seed,
        bz=arguments.bz,
        geometry=geometry_from(arguments.geometry),
        table=arguments.table,
        multiplicity=arguments.multiplicity,
        time_bins=arguments.time_bins,
        collisions=arguments.collisions,
        events=arguments.events,
        imperfections={name: getattr(arguments, name) for name in Imperfections.model_fields},
    )
    folder: Path = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    # An ideal detector's calibration is empty, and is written so that none of an earlier frame stays beside this one.
    files = {"frame.npz": simulation.frame, "truth.npz": simulation.truth, "calibration.npz": simulation.calibration}
    for name, columns in files.items():
        with atomic_file(folder / name) as file:
            NpzWriter(columns).write_to(file)
    with atomic_file(folder / "settings.json") as file:
        file.write(json.dumps(simulation.settings, indent=2).encode() + b"\n")
    beside = "truth.npz, calibration.npz and settings.json"
    print(f"Wrote {row_counts(simulation.frame)} to {folder / 'frame.npz'}, with {beside}")
