"""The bounds of the simulator's arguments."""

from typing import Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from driftline import Settings
from driftline.errors import SettingsError
from driftline.tpc.events import MAX_EVENTS
from driftline.tpc.geometry import Geometry, preset
from driftline.tpc.settings import MAX_TIME_BINS
from driftline.tpc.simulation.collisions import SYSTEMS, expected_primaries
from driftline.tpc.simulation.particles import Particles

MAX_MULTIPLICITY = 10_000
MAX_COLLISIONS = 10_000
MAX_PRIMARIES = 400_000
MAX_PRIMARIES_AS_DIGITS = 40_000


class Imperfections(Settings):
    """How the detector differs from its geometry and `bz`. A calibration describes all of these."""

    gain_spread: float = Field(0.0, ge=0, le=0.5)
    """The relative RMS of the pads' gains."""
    dead_pads: float = Field(0.0, ge=0, le=1)
    """The share of pads, each taken at random, that give no signal."""
    drift_velocity_error: float = Field(0.0, ge=-0.1, le=0.1)
    """The share by which the electrons are faster than the geometry says."""
    time_offset: float = Field(0.0, ge=-50, le=50)
    """Bins that the electronics add to every time."""
    distortion: float = Field(0.0, ge=0, le=5)
    """The radial shift by space charge at the first row after a full drift, in cm."""
    field_variation: float = Field(0.0, ge=0, le=0.2)
    """The range of Bz over the TPC, as a share of bz."""


class Options(Settings):
    """The arguments of `simulate`, which describes them."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    collision: Literal["pp", "pbpb"]
    seed: int = Field(ge=0)
    bz: float = Field(ge=-10, le=10)
    geometry: Geometry
    table: Literal["digits", "clusters", "points"]
    multiplicity: float | None = Field(ge=0, le=MAX_MULTIPLICITY)
    particles: Particles | None
    time_bins: int | None = Field(ge=1, le=MAX_TIME_BINS)
    collisions: int | None = Field(ge=1, le=MAX_COLLISIONS)
    events: int | None = Field(ge=1, le=MAX_EVENTS)
    imperfections: Imperfections
    noise_share: float = Field(ge=0, le=0.9)
    dead_share: float = Field(ge=0, le=1)
    diffusion_scale: float = Field(ge=0, le=10)
    merging: bool
    material: bool
    smearing: bool

    @property
    def n_collisions(self) -> int:
        return self.collisions or self.events or 1

    @property
    def latest_t0(self) -> float:
        """The last time at which a collision's full drift still fits into the frame."""
        if self.time_bins is None or self.geometry.drift_per_bin is None:
            return 0.0
        return self.time_bins - self.geometry.drift_length / self.geometry.drift_per_bin

    @property
    def true_drift_per_bin(self) -> float:
        """0 for a geometry that knows no time."""
        return (self.geometry.drift_per_bin or 0) * (1 + self.imperfections.drift_velocity_error)

    @field_validator("geometry", mode="before")
    @classmethod
    def _look_up_preset(cls, geometry: object) -> object:
        return preset(geometry) if isinstance(geometry, str) else geometry

    @field_validator("particles", mode="before")
    @classmethod
    def _name_wrong_type(cls, particles: object) -> object:
        if not isinstance(particles, Particles | None):
            raise ValueError(f"must be a Particles, not {type(particles).__name__}")
        return particles

    @model_validator(mode="after")
    def _table_suits_detector(self) -> Self:
        if self.table != "points":
            if self.geometry.n_pads is None or self.geometry.drift_per_bin is None:
                needs = "need a geometry with n_pads, pad_width and drift_per_bin; use the table 'points'"
                raise _refusal("table", f"{self.table} {needs}")
        elif self.time_bins:
            raise _refusal("time_bins", "points have no time, so a continuous frame needs another table")
        elif flaws := self.imperfections.model_dump(exclude_defaults=True, exclude={"field_variation"}):
            fault = "points count as corrected, so only field_variation applies to them"
            raise _refusal(f"imperfections.{next(iter(flaws))}", fault)
        return self

    @model_validator(mode="after")
    def _sources_agree(self) -> Self:
        if self.events and self.time_bins:
            raise _refusal("events", "are triggered, and have no meaning with time_bins; give collisions")
        if self.particles is not None:
            for name in ("multiplicity", "collisions", "events"):
                if getattr(self, name) is not None:
                    raise _refusal(name, "has no meaning with particles; give one of the two")
            if self.particles.t0.any() and not self.time_bins:
                raise _refusal("particles.t0", "needs time_bins, as time 0 is the collision when triggered")
        elif self.collisions and not self.time_bins:
            raise _refusal("collisions", "needs time_bins; for several triggered collisions, give events")
        elif self.time_bins and self.latest_t0 < 0:
            raise _refusal("time_bins", f"must be above the {self.time_bins - self.latest_t0:.1f} bins of a full drift")
        primaries = self.n_collisions * expected_primaries(SYSTEMS[self.collision], self.multiplicity)
        most = MAX_PRIMARIES_AS_DIGITS if self.table == "digits" else MAX_PRIMARIES
        if primaries > most:
            fault = f"would make about {primaries:,.0f} primaries, and a frame of {self.table} holds at most {most:,}"
            raise _refusal("events" if self.events else "collisions", fault)
        return self


def _refusal(field: str, fault: str) -> SettingsError:
    return SettingsError(f"{field}: {fault}", field=field)
