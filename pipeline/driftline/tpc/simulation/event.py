"""The simulator's entry point."""

from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from driftline.errors import SettingsError
from driftline.tpc.geometry import Geometry
from driftline.tpc.simulation.options import Imperfections, Options
from driftline.tpc.simulation.particles import Particles
from driftline.tpc.simulation.records import Columns
from driftline.tpc.simulation.stages import run_stages

_IDEAL = Imperfections()


@dataclass(frozen=True, eq=False)
class Simulation:
    frame: Columns
    """The `digits`, `clusters` or `points` table. Each event's clusters or points are shuffled."""
    truth: Columns
    """The `rows`, `links`, `particles` and `collisions` tables."""
    settings: dict[str, Any]
    """What the `tpc` chain needs to reconstruct the frame, ready for JSON."""
    calibration: Columns
    """The arrays of a `Calibration` that describe the imperfections; empty if there are none."""


def simulate(
    collision: str = "pp",
    *,
    seed: int = 1,
    bz: float = 0.5,
    geometry: str | Geometry | dict[str, Any] = "alice-run3",
    table: str = "clusters",
    multiplicity: float | None = None,
    particles: Particles | None = None,
    time_bins: int | None = None,
    collisions: int | None = None,
    events: int | None = None,
    imperfections: Imperfections | dict[str, float] = _IDEAL,
    noise_share: float = 0.02,
    dead_share: float = 0.01,
    diffusion_scale: float = 1.0,
    merging: bool = True,
    material: bool = True,
    smearing: bool = True,
) -> Simulation:
    """Simulate a frame, by default of one triggered event. Raises `SettingsError` for a bad argument.

    Args:
        collision: "pp", or "pbpb" for a central Pb-Pb collision.
        seed: The same seed and arguments give the same event.
        bz: The field in tesla; signed, and may be 0.
        geometry: A preset's name, a `Geometry`, or its fields.
        table: "digits" or "clusters", which need a geometry with pads, or "points".
        multiplicity: Charged primaries per unit of pseudorapidity, in place of the collision's own.
        particles: Particles to shoot in place of a collision.
        time_bins: Makes the frame continuous, and this long.
        collisions: How many collisions a continuous frame holds, at random times; by default one.
        events: Makes a frame of this many triggered events, with an `event` column.
        imperfections: The effects that need a calibration, as an `Imperfections` or its fields.
        noise_share: The share of the frame's rows that are noise.
        dead_share: The share of the pad plane that gives no signal.
        diffusion_scale: Multiplies the gas's diffusion constant.
        merging: Whether overlapping clusters become one. Digits always add up.
        material: Whether the gas scatters and slows the particles.
        smearing: Whether positions have measurement errors.
    """
    arguments = dict(locals())
    try:
        options = Options.model_validate(arguments)
    except ValidationError as error:
        raise SettingsError.from_validation(error) from error

    frame, truth, calibration = run_stages(options)
    described = geometry if isinstance(geometry, str) else options.geometry.model_dump(mode="json", exclude_none=True)
    settings: dict[str, Any] = {"detector": {"geometry": described, "bz": options.bz}}
    if options.time_bins:
        settings["readout"] = {"mode": "continuous", "time_bins": options.time_bins}
    return Simulation(frame, truth, settings, calibration)
