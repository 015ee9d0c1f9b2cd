"""The cuts of each step. Scores are natural logarithms of the odds that hits are a track rather than chance."""

from pydantic import Field

from driftline import Settings


class FindingCuts(Settings):
    max_slope_y: float = Field(2.2, gt=0, le=10)
    """The steepest seed, as dy/dx."""
    max_slope_z: float = Field(4.0, gt=0, le=20)
    """The steepest seed, as dz/dx."""
    seed_error: float = Field(0.13, gt=0, le=5)
    """A hit's error while seeding, before the track's angles are known, in cm."""
    seed_chi2: float = Field(12.0, gt=0, le=100)
    """The gate for each hit of a seed."""
    min_radius: float = Field(80.0, ge=1, le=1e4)
    """The radius of curvature that lies one sigma from a straight seed, in cm."""
    slack: float = Field(0.07, ge=0, le=5)
    """Added in quadrature to a hit's error while following, for overlaps and distortions, in cm."""
    mass: float = Field(0.13957, ge=0, le=10)
    """The mass assumed for scattering, in GeV/c²."""
    gate_chi2: float = Field(20.0, gt=0, le=100)
    """The gate for a hit, over both coordinates."""
    trusted_chi2: float = Field(4.0, gt=0, le=100)
    """A hit beyond this pulls on the track no harder than one at it."""
    background: float = Field(0.12, gt=0, le=10)
    """The density of unrelated hits that a score is set against, per cm² of a row."""
    first_miss_cost: float = Field(2.0, ge=0, le=100)
    """What a row without a hit costs."""
    next_miss_cost: float = Field(0.7, ge=0, le=100)
    """What each further one costs; less, as dead regions span several rows."""
    give_up: float = Field(10.0, gt=0, le=1000)
    """Following ends once the score has fallen this far below its best."""
    max_road: float = Field(1.0, gt=0, le=10)
    """Following also ends when the prediction's error passes this, in cm."""
    min_hits: int = Field(10, ge=5, le=256)
    """The shortest piece that is kept for merging."""
    min_score: float = Field(15.0, ge=0, le=1000)
    """The lowest score of such a piece."""


class MergingCuts(Settings):
    max_shared: float = Field(0.5, ge=0, le=1)
    """A piece that has lost a larger share of its hits to better ones is a clone."""
    max_gap: float = Field(90.0, ge=0, le=2000)
    """How far inward a piece looks for its continuation, in cm."""
    max_chi2: float = Field(25.0, gt=0, le=1000)
    """For the five parameters of two pieces."""
    slack: float = Field(0.2, ge=0, le=10)
    """Allowed for distortions between two pieces, in cm."""
    momentum_slack: float = Field(0.03, ge=0, le=1)
    """Allowed for energy loss and an uneven field, as a share of the momentum."""
    mass: float = Field(0.5, ge=0, le=10)
    """The mass assumed for scattering, in GeV/c²."""


class FitCuts(Settings):
    mass: float = Field(0.13957, ge=0.0005, le=10)
    """The mass assumed for scattering and energy loss, in GeV/c²."""
    outlier_chi2: float = Field(18.0, gt=0, le=1e6)
    """A hit is rejected beyond this, over both coordinates, from where the hits on both sides put the track."""
    overlap_weight: float = Field(2.0, ge=0, le=100)
    """The variance that a cluster gains for each cm² by which it is wider than the track's others."""
    width_tolerance: float = Field(0.25, ge=0, le=100)
    """The share by which a squared width may exceed the usual one before that counts."""
    min_hits: int = Field(10, ge=5, le=256)
    """Tracks with fewer accepted hits are left out."""


class TimingCuts(Settings):
    beam_length: float = Field(6.0, ge=0.01, le=100)
    """The RMS spread of collisions along the beam, in cm."""


class VertexCuts(Settings):
    beam_radius: float = Field(0.5, ge=0.01, le=20)
    """How far from the z axis a collision may lie, in cm."""
    inner_material: float = Field(0.05, ge=0, le=1)
    """What lies between the beam and the gas, in radiation lengths."""
    max_sigmas: float = Field(3.5, ge=1, le=10)
    """How far a track may pass from its vertex, in errors."""
    max_error: float = Field(3.0, gt=0, le=10)
    """A track whose z at the beam line is less sure than this gets no vertex; in cm."""
    min_tracks: int = Field(2, ge=1, le=10_000)
    """The fewest tracks that make a vertex."""


class DedxCuts(Settings):
    kept_share: float = Field(0.7, gt=0, le=1)
    """The share of a track's lowest charges that is averaged."""
