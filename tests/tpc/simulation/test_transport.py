"""Trajectories against the closed-form helix and the Particle Data Group's figures."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline.tpc.geometry import preset
from driftline.tpc.simulation import PION_MASS, PROTON_MASS, Particles, gas
from driftline.tpc.simulation.field import Solenoid
from driftline.tpc.simulation.transport import MAX_LEGS, transport

ALICE = preset("alice-run3")
ROW_X = np.array(ALICE.row_x)
AXIS = np.radians(10)


def fly(bz=0.5, *, material=False, variation=0.0, **particles):
    field = Solenoid(ALICE, bz, variation)
    return transport(Particles(**particles), ALICE, field, np.random.default_rng(1), material=material)


def global_position(crossings):
    """X + iY."""
    return (ROW_X[crossings.row] + 1j * crossings.y) * np.exp(1j * np.radians(20 * (crossings.sector % 18) + 10))


@pytest.mark.parametrize("charge", [1, -1])
@pytest.mark.parametrize("bz", [0.5, -0.2])
def test_a_positive_particle_turns_clockwise_in_a_positive_field(charge, bz):
    crossings = fly(bz, phi=AXIS, tgl=0.1, pt=2.0, charge=charge)
    assert crossings.row.tolist() == list(range(152))
    np.testing.assert_allclose(np.sin(crossings.phi), -charge / 2.0 * bz * 2.99792458e-3 * ROW_X, atol=1e-9)
    assert np.all(np.sign(crossings.y) == -np.sign(charge * bz))


@given(
    phi=st.floats(-np.pi, np.pi),
    tgl=st.floats(-0.5, 0.5),
    pt=st.floats(0.1, 20),
    charge=st.sampled_from([-2, -1, 1]),
    bz=st.sampled_from([-0.5, 0.2]),
    start=st.complex_numbers(max_magnitude=150),
)
def test_every_crossing_lies_on_the_helix_and_in_its_own_sector(phi, tgl, pt, charge, bz, start):
    crossings = fly(bz, phi=phi, tgl=tgl, pt=pt, charge=charge, x=start.real, y=start.imag, z=3.0)
    curvature = -2.99792458e-3 * bz * charge / pt
    centre = start + 1j * np.exp(1j * phi) / curvature
    position = global_position(crossings)
    np.testing.assert_allclose(np.abs(position - centre), 1 / abs(curvature), atol=1e-5, rtol=0)
    arc_to_z = np.angle((position - centre) / (start - centre)) / curvature * tgl
    if abs(tgl) > 1e-3:
        turns = (crossings.z - 3.0 - arc_to_z) / (2 * np.pi / curvature * tgl)
        np.testing.assert_allclose(turns, np.rint(turns), atol=1e-5)
    assert np.all(np.abs(crossings.y) <= ROW_X[crossings.row] * np.tan(AXIS) + 1e-6)
    assert np.array_equal(crossings.sector >= 18, crossings.z < 0)


def test_with_no_field_a_track_is_straight():
    crossings = fly(0.0, phi=1.0, tgl=-0.5, pt=0.1)
    position = global_position(crossings)
    assert len(position) == 152
    np.testing.assert_allclose(np.angle(position), 1.0, atol=1e-9)
    np.testing.assert_allclose(crossings.z, -0.5 * np.abs(position))


def test_a_track_changes_side_at_the_central_electrode():
    crossings = fly(0.0, phi=AXIS, tgl=-0.1, pt=1.0, z=15.0)
    assert np.array_equal(crossings.sector, np.where(ROW_X < 150, 0, 18))


def test_a_track_ends_at_the_pad_plane():
    assert fly(0.0, phi=AXIS, tgl=2.0, pt=1.0).row.tolist() == np.flatnonzero(ROW_X < 125).tolist()


def test_a_loopers_legs_go_out_and_in_by_turns():
    crossings = fly(phi=0.3, tgl=0.01, pt=0.12)
    assert np.unique(crossings.leg).tolist() == list(range(MAX_LEGS))
    assert np.array_equal(np.cos(crossings.phi) > 0, crossings.leg % 2 == 0)


def test_scattering_follows_highlands_formula():
    crossings = fly(0.0, material=True, phi=np.full(2000, AXIS), tgl=0.0, pt=1.0)
    last = crossings.take(crossings.row == 151)
    thickness = ROW_X[-1] / 28811.7
    expected = 0.0136 * np.hypot(1, PION_MASS) * np.sqrt(thickness) * (1 + 0.038 * np.log(thickness))
    assert [last.phi.std(), last.tgl.std()] == pytest.approx([expected] * 2, rel=0.07)


def test_a_minimum_ionising_particle_loses_what_the_tables_give_for_neon():
    crossings = fly(0.0, material=True, phi=AXIS, tgl=0.0, pt=3.5 * PION_MASS)
    energy = np.hypot(np.hypot(1, crossings.tgl) / crossings.q_over_pt, PION_MASS)
    per_gram = (energy[0] - energy[-1]) / (ROW_X[-1] - ROW_X[0]) / 1.025e-3
    assert per_gram == pytest.approx(1.72e-3, rel=0.05)


def test_a_slow_proton_stops_in_the_gas():
    start = {"phi": AXIS, "tgl": 0.0, "pt": 0.12, "mass": PROTON_MASS, "x": 80.0, "y": 14.0}
    assert len(fly(0.0, **start)) == 152
    assert 10 < len(fly(0.0, material=True, **start)) < 140


def test_ionisation_falls_to_a_minimum_and_rises_to_a_plateau():
    slow, minimum, fast, faster = gas.ionisation(np.array([0.5, 3.6, 1e3, 1e4]), np.ones(4), np.ones(4))
    assert minimum == pytest.approx(1, abs=0.01)
    assert slow > 3
    assert 1.3 < fast < 1.8
    assert faster == pytest.approx(fast, rel=0.01)


@pytest.mark.parametrize(("tgl", "charge"), [(0.8, 1), (-0.6, -1)])
def test_in_an_uneven_field_a_track_follows_the_lorentz_force(tgl, charge):
    field, step = Solenoid(ALICE, 0.5, 0.1), 0.5

    def slope(state):
        (x, y, z), direction = state
        bz, br = field.at(np.hypot(x, y), z)
        force = np.cross(direction, [br * x / np.hypot(x, y), br * y / np.hypot(x, y), bz])
        return np.array([direction, force * 2.99792458e-3 * charge / (0.3 * np.hypot(1, tgl))])

    states = [np.array([[80.0, 0.0, 100 * tgl], np.array([1, 0, tgl]) / np.hypot(1, tgl)])]
    for _ in range(520):
        states.append(states[-1] + step * slope(states[-1] + step / 2 * slope(states[-1])))
    x, y, z = np.array(states)[:, 0].T
    crossings = fly(variation=0.1, x=80.0, z=100 * tgl, phi=0.0, tgl=tgl, pt=0.3, charge=charge)
    expected = np.interp(np.abs(crossings.z), np.abs(z), x + 1j * y)
    assert len(crossings) > 120
    np.testing.assert_allclose(global_position(crossings), expected, atol=0.03, rtol=0)
