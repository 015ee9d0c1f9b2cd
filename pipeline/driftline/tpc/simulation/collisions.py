"""A parametrised event generator: flat in pseudorapidity and azimuth, with thermal spectra and a hard tail."""

from dataclasses import dataclass

import numpy as np

from driftline.tpc.simulation.particles import ELECTRON_MASS, KAON_MASS, PION_MASS, PROTON_MASS, Particles
from driftline.tpc.simulation.records import Floats, Ints, Records


@dataclass(frozen=True)
class CollisionSystem:
    multiplicity: float
    """Charged primaries per unit of pseudorapidity."""
    mean_pt: tuple[float, float, float, float]
    """Of pions, kaons, protons and electrons, in GeV/c."""


@dataclass
class Collisions(Records):
    x: Floats
    y: Floats
    z: Floats
    t0: Floats


# Radial flow pushes the heavier particles of a central Pb-Pb collision to higher momenta.
SYSTEMS = {
    "pp": CollisionSystem(7.0, (0.47, 0.80, 0.95, 0.25)),
    "pbpb": CollisionSystem(1900.0, (0.55, 0.92, 1.35, 0.25)),
}

MAX_ETA = 1.2
_MASSES = np.array([PION_MASS, KAON_MASS, PROTON_MASS, ELECTRON_MASS])
_PRIMARY_SHARES = (0.82, 0.12, 0.05, 0.01)
_SECONDARY_SHARES = (0.55, 0.0, 0.15, 0.30)
_TAIL_POWER = 8.0
_PT_RANGE = (0.01, 200.0)
_BEAM_SPOT = (0.005, 0.005, 5.0)

_SECONDARIES_PER_PRIMARY = 0.1
_SECONDARY_PT_SHARE = 0.6
_BEAM_PIPE_RADIUS = 2.0
_MEAN_FLIGHT = 30.0
_DECAY_MOMENTUM = 0.1


def expected_primaries(system: CollisionSystem, multiplicity: float | None) -> float:
    return 2 * MAX_ETA * (system.multiplicity if multiplicity is None else multiplicity)


def collide_many(
    system: CollisionSystem, multiplicity: float | None, t0: Floats, rng: np.random.Generator
) -> tuple[Particles, Ints, Collisions]:
    """A collision at each time: their particles, which collision each came from, and the collisions."""
    groups, vertices = zip(*(collide(system, multiplicity, rng) for _ in t0), strict=True)
    collision = np.repeat(np.arange(len(t0)), [len(group) for group in groups])
    columns = {name: np.concatenate([getattr(group, name) for group in groups]) for name in vars(groups[0])}
    x, y, z = np.transpose(vertices)
    return Particles(**columns | {"t0": t0[collision]}), collision, Collisions(x, y, z, t0)


def collisions_behind(particles: Particles) -> tuple[Ints, Collisions]:
    """Particles that are born at one place and time count as a collision."""
    births = np.column_stack([particles.t0, particles.x, particles.y, particles.z])
    distinct, collision = np.unique(births, axis=0, return_inverse=True)
    t0, x, y, z = distinct.T.copy()
    return collision, Collisions(x, y, z, t0)


def collide(system: CollisionSystem, multiplicity: float | None, rng: np.random.Generator) -> tuple[Particles, Floats]:
    """Primaries, then secondaries such as decays and photon conversions leave; and the vertex."""
    expected = expected_primaries(system, multiplicity)
    n_primaries, n_secondaries = rng.poisson(expected), rng.poisson(expected * _SECONDARIES_PER_PRIMARY)
    count = n_primaries + n_secondaries
    secondary = np.arange(count) >= n_primaries
    species = np.concatenate(
        [rng.choice(4, n_primaries, p=_PRIMARY_SHARES), rng.choice(4, n_secondaries, p=_SECONDARY_SHARES)]
    )

    # A thermal spectrum whose temperature fluctuates is a Tsallis spectrum, with a power-law tail.
    mean_pt = np.array(system.mean_pt)[species] * np.where(secondary, _SECONDARY_PT_SHARE, 1.0)
    temperature = mean_pt / 2 * (_TAIL_POWER - 1) / rng.gamma(_TAIL_POWER, size=count)
    pt = np.clip(rng.gamma(2.0, temperature), *_PT_RANGE)
    phi = rng.uniform(-np.pi, np.pi, count)
    tgl = np.sinh(rng.uniform(-MAX_ETA, MAX_ETA, count))

    # A secondary's unseen neutral parent flies straight, and its decay turns the daughter off that line.
    flight = np.where(secondary, _BEAM_PIPE_RADIUS + rng.exponential(_MEAN_FLIGHT, count), 0.0)
    opening = np.where(secondary, np.arctan(_DECAY_MOMENTUM / pt), 0.0)
    vertex_x, vertex_y, vertex_z = vertex = rng.normal(0.0, _BEAM_SPOT)
    particles = Particles(
        x=vertex_x + flight * np.cos(phi),
        y=vertex_y + flight * np.sin(phi),
        z=vertex_z + flight * tgl,
        phi=phi + rng.normal(0.0, opening),
        tgl=tgl + rng.normal(0.0, opening),
        pt=pt,
        charge=rng.choice([-1, 1], count),
        mass=_MASSES[species],
    )
    return particles, vertex
