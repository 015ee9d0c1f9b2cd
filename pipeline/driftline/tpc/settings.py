"""What a job says about its detector and the results that it wants."""

from typing import Literal, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from driftline import Settings
from driftline.tpc.clustering.cuts import ClusteringCuts
from driftline.tpc.compression.settings import Compression
from driftline.tpc.cuts import DedxCuts, FindingCuts, FitCuts, MergingCuts, TimingCuts, VertexCuts
from driftline.tpc.geometry import PRESETS, Geometry, preset

MAX_TIME_BINS = 1 << 18  # float32 holds times up to here in steps of 1/64


class Gas(Settings):
    """The defaults are those of Ne-CO2-N2 at one atmosphere."""

    radiation_length: float = Field(28811.7, ge=10, le=1e9)
    """In cm."""
    density: float = Field(1.025e-3, ge=0, le=0.1)
    """In g/cm³."""
    z_over_a: float = Field(0.497, gt=0, le=1)
    """Electrons for each nucleon."""
    excitation_energy: float = Field(130.0, ge=10, le=1000)
    """The mean excitation energy of the Bethe formula, in eV."""


class Resolution(Settings):
    """The shape of a hit's error. The fit scales it to each track's residuals, so it need not be exact."""

    floor: float = Field(0.045, ge=0.001, le=5)
    """What remains with no drift and no inclination, in cm."""
    diffusion: float = Field(0.022, ge=0, le=1)
    """An electron's spread after 1 cm of drift, in cm."""
    electrons_per_cm: float = Field(12.0, ge=0.1, le=1000)
    """Electrons that count towards a centroid, given the fluctuations of the gain."""
    collisions_per_row: float = Field(4.5, ge=1, le=1000)
    """Ionising collisions that count towards the centroid of an inclined track."""
    edge_width: float = Field(1.2, ge=0, le=20)
    """Within this of a row's end, a cluster is cut off and its centroid pulled inward; in cm."""


class Detector(Settings):
    geometry: Geometry
    """A preset's name, `alice-run3` or `alice-run1`, or an object."""
    bz: float = Field(ge=-20, le=20)
    """The field along the beam, in tesla; signed, and may be 0. It has no default: a guess gives wrong momenta."""
    gas: Gas = Gas()
    resolution: Resolution = Resolution()

    @field_validator("geometry", mode="before", json_schema_input_type=Literal[PRESETS] | Geometry)
    @classmethod
    def _look_up_preset(cls, geometry: object) -> object:
        return preset(geometry) if isinstance(geometry, str) else geometry

    @field_serializer("geometry")
    def _name_preset(self, geometry: Geometry) -> Geometry | str:
        return next((name for name in PRESETS if geometry is preset(name)), geometry)


class Readout(Settings):
    mode: Literal["triggered", "continuous"] = "triggered"
    """When triggered, time 0 is the collision. When continuous, each collision has its own unknown time."""
    time_bins: int | None = Field(None, ge=1, le=MAX_TIME_BINS)
    """The length of a continuous frame."""

    @model_validator(mode="after")
    def _continuous_has_length(self) -> Self:
        if (self.mode == "continuous") != (self.time_bins is not None):
            raise ValueError("time_bins is needed with the mode continuous, and has no meaning with triggered")
        return self


class TpcSettings(Settings):
    """Only `detector` is needed. The other defaults serve everything from pp to central Pb-Pb."""

    detector: Detector
    readout: Readout = Readout()
    outputs: tuple[Literal["tracks", "hits", "vertices", "clusters", "compressed"], ...] | None = None
    """The tables of the result. By default, tracks and hits, and the clusters if the chain made them."""
    clustering: ClusteringCuts = ClusteringCuts()
    finding: FindingCuts = FindingCuts()
    merging: MergingCuts = MergingCuts()
    timing: TimingCuts = TimingCuts()
    fit: FitCuts = FitCuts()
    dedx: DedxCuts = DedxCuts()
    compression: Compression = Compression()
    vertices: VertexCuts = VertexCuts()

    @model_validator(mode="after")
    def _something_is_wanted(self) -> Self:
        if self.outputs == ():
            raise ValueError("outputs is empty; name at least one table, or leave it out")
        return self

    def outputs_for(self, table: str) -> tuple[str, ...]:
        """The tables of the result, for a frame of the named table."""
        return self.outputs or ("tracks", "hits", *(() if table in ("clusters", "points") else ("clusters",)))
