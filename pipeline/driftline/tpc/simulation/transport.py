"""Fly particles through the field and gas, and note where they cross pad rows.

The rows and the sector edges cut the transverse plane into trapezoids. All particles step together, each along its
helix to the first wall of its own trapezoid, so loopers and sector crossings need no special case.
"""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from driftline.tpc.geometry import Geometry
from driftline.tpc.simulation import gas
from driftline.tpc.simulation.field import Solenoid
from driftline.tpc.simulation.particles import Particles
from driftline.tpc.simulation.records import Crossings, Floats, Ints, Mask, Records

MAX_LEGS = 6
CURVATURE_PER_TESLA = 2.99792458e-3
"""In 1/cm, for a unit charge with a pt of 1 GeV/c."""

_MAX_STEP = 5.0
_MAX_STEPS = 2000
_OUTER_WALL_GAP = 4.0
# Straighter tracks are solved with this curvature, which is 3 microns off after 25 m.
_MIN_CURVATURE = 1e-10
_OUTER, _INNER, _LEFT, _RIGHT, _NO_WALL = range(5)


@dataclass
class _Flight(Records):
    """The particles still under way, each in the frame of the sector that it is in."""

    particle: Ints
    mass: Floats
    charge: Floats
    momentum: Floats
    wedge: Ints
    """The sector's number on side A."""
    gap: Ints
    """How many rows lie inside the particle."""
    x: Floats
    y: Floats
    z: Floats
    phi: Floats
    tgl: Floats
    leg: Ints
    heading: Ints
    """+1 if the last row was crossed outward, -1 if inward, and 0 before the first."""

    @property
    def q_over_pt(self) -> Floats:
        return self.charge * np.hypot(1, self.tgl) / self.momentum


def transport(
    particles: Particles, geometry: Geometry, field: Solenoid, rng: np.random.Generator, *, material: bool
) -> Crossings:
    """Follow each particle until it leaves the gas, stops, or has looped for `MAX_LEGS` legs."""
    walls = np.array([-np.inf, *geometry.row_x, geometry.row_x[-1] + _OUTER_WALL_GAP])
    flight = _launch(particles, geometry, walls)
    flight = flight.take(_in_flight(flight, geometry))
    crossings = []
    for _ in range(_MAX_STEPS):
        curvature, dip_rate = _bending(flight, field)
        arc, wall = _nearest_wall(flight, curvature, walls, geometry.sector_angle / 2)
        if not field.uniform:  # The force halfway along the step is right to second order.
            halfway = deepcopy(flight)
            _follow_helix(halfway, curvature, arc / 2)
            curvature, dip_rate = _bending(halfway, field)
            arc, wall = _nearest_wall(flight, curvature, walls, geometry.sector_angle / 2)
        _follow_helix(flight, curvature, arc)
        flight.tgl += dip_rate * arc
        if material:
            _pass_gas(flight, arc * np.hypot(1, flight.tgl), rng)
        _cross_edges(flight, wall, geometry)
        row = _cross_rows(flight, wall)
        alive = _in_flight(flight, geometry)
        crossings.append(_record(flight, curvature, row, alive & (row >= 0), geometry))
        if not alive.all():
            flight = flight.take(alive)
        if not len(flight):
            break
    return Crossings.join(crossings)


def _launch(particles: Particles, geometry: Geometry, walls: Floats) -> _Flight:
    # A point just ahead settles the sector of a particle that starts on the beam line or on an edge.
    ahead = particles.x + 1j * particles.y + 1e-9 * np.exp(1j * particles.phi)
    alphas = geometry.alphas()
    wedge = np.rint((np.angle(ahead) - alphas[0]) / geometry.sector_angle).astype(np.int64) % len(alphas)
    local = (particles.x + 1j * particles.y) * np.exp(-1j * alphas[wedge])
    return _Flight(
        particle=np.arange(len(particles)),
        mass=particles.mass,
        charge=particles.charge,
        momentum=particles.momentum,
        wedge=wedge,
        gap=np.searchsorted(walls, local.real) - 1,
        x=local.real,
        y=local.imag,
        z=particles.z,
        phi=particles.phi - alphas[wedge],
        tgl=particles.tgl,
        leg=np.zeros_like(wedge),
        heading=np.zeros_like(wedge),
    )


def _in_flight(flight: _Flight, geometry: Geometry) -> Mask:
    inside = (flight.gap <= len(geometry.row_x)) & (np.abs(flight.z) < geometry.drift_length)
    return inside & (flight.leg < MAX_LEGS) & (flight.momentum > gas.MIN_BETA_GAMMA * flight.mass)


def _bending(flight: _Flight, field: Solenoid) -> tuple[Floats, Floats]:
    """The change of `phi` and of `tgl` for each cm of transverse arc, from the Lorentz force."""
    bz, br = field.at(np.hypot(flight.x, flight.y), flight.z)
    to_radius = np.arctan2(flight.y, flight.x) - flight.phi
    curvature = -CURVATURE_PER_TESLA * (bz - flight.tgl * br * np.cos(to_radius)) * flight.q_over_pt
    return curvature, CURVATURE_PER_TESLA * br * np.sin(to_radius) * (1 + flight.tgl**2) * flight.q_over_pt


def _nearest_wall(flight: _Flight, curvature: Floats, walls: Floats, half_angle: float) -> tuple[Floats, Ints]:
    """The transverse arc to the wall that each particle meets first, and which wall that is."""
    along, across = flight.x * np.sin(half_angle), flight.y * np.cos(half_angle)
    distance = np.array(
        [walls[flight.gap + 1] - flight.x, flight.x - walls[flight.gap], along - across, along + across]
    )
    normal = np.array([0.0, np.pi, np.pi / 2 + half_angle, -np.pi / 2 - half_angle])
    angle = flight.phi - normal[:, None]
    curvature = np.copysign(np.maximum(np.abs(curvature), _MIN_CURVATURE), curvature)

    # Along a circle, the sine of the angle to a wall's normal grows by the curvature times the distance closed.
    sine_at_wall = np.sin(angle) + curvature * np.maximum(distance, 0)
    turn = (np.arcsin(np.clip(sine_at_wall, -1, 1)) - angle) * np.sign(curvature)
    # A particle that is closing in needs under half a turn, so a value near a full one is a rounded zero.
    turn %= 2 * np.pi
    turn[(turn > 1.5 * np.pi) & (np.cos(angle) > -1e-9)] = 0
    # A particle that runs along a wall passes it only if it bends towards it, or it would change sides for ever.
    grazes = sine_at_wall == np.sign(curvature)
    arcs = np.where((np.abs(sine_at_wall) <= 1) & ~grazes, turn / np.abs(curvature), np.inf)
    arc = arcs.min(axis=0)
    return np.minimum(arc, _MAX_STEP), np.where(arc <= _MAX_STEP, arcs.argmin(axis=0), _NO_WALL)


def _follow_helix(flight: _Flight, curvature: Floats, arc: Floats) -> None:
    half_turn = curvature * arc / 2
    chord = arc * np.sinc(half_turn / np.pi)
    flight.x += chord * np.cos(flight.phi + half_turn)
    flight.y += chord * np.sin(flight.phi + half_turn)
    flight.z += arc * flight.tgl
    flight.phi += 2 * half_turn


def _pass_gas(flight: _Flight, path: Floats, rng: np.random.Generator) -> None:
    """Scatter and slow the particles as if the step's gas lay in a thin sheet at its end."""
    angle = gas.scattering_angle(flight.momentum, flight.mass, flight.charge, path)
    sideways, upward = angle * rng.standard_normal((2, len(flight)))
    flight.phi += sideways * np.hypot(1, flight.tgl)
    flight.tgl = np.tan(np.arctan(flight.tgl) + upward)
    energy = np.hypot(flight.momentum, flight.mass) - path * gas.energy_loss(
        flight.momentum, flight.mass, flight.charge
    )
    # A stopped particle keeps a trace of momentum, so that nothing divides by zero before it is dropped.
    flight.momentum = np.sqrt(np.maximum(energy, flight.mass * (1 + 1e-6)) ** 2 - flight.mass**2)


def _cross_edges(flight: _Flight, wall: Ints, geometry: Geometry) -> None:
    """Neighbouring sectors' frames are mirror images in the edge that they share."""
    step = (wall == _LEFT).astype(np.int64) - (wall == _RIGHT)
    flight.wedge = (flight.wedge + step) % geometry.sectors_per_side
    flight.phi -= step * geometry.sector_angle
    flight.y[step != 0] *= -1


def _cross_rows(flight: _Flight, wall: Ints) -> Ints:
    """Move into the next gap, and return the row that was crossed, or -1."""
    step = (wall == _OUTER).astype(np.int64) - (wall == _INNER)
    row = np.where(step == 0, -1, flight.gap - (step < 0))
    flight.gap += step
    flight.leg += step * flight.heading < 0
    flight.heading = np.where(step == 0, flight.heading, step)
    return row


def _record(flight: _Flight, curvature: Floats, row: Ints, on_row: Mask, geometry: Geometry) -> Crossings:
    state = flight.take(on_row)
    return Crossings(
        particle=state.particle,
        leg=state.leg,
        sector=state.wedge + geometry.sectors_per_side * (state.z < 0),
        row=row[on_row],
        y=state.y,
        z=state.z,
        phi=state.phi,
        tgl=state.tgl,
        q_over_pt=state.q_over_pt,
        curvature=curvature[on_row],
        ionisation=gas.ionisation(state.momentum, state.mass, state.charge),
    )
