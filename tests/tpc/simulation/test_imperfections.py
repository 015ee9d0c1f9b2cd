"""Each imperfection is undone by its calibration, read as the format describes it."""

import numpy as np
import pytest

from driftline import Calibration
from driftline.tpc import TpcSettings
from driftline.tpc.calibration.format import check_calibration
from driftline.tpc.geometry import preset
from driftline.tpc.simulation import Imperfections, Particles, simulate

ALICE = preset("alice-run3")
ROW_X = np.array(ALICE.row_x)
CLEAN = {"noise_share": 0.0, "dead_share": 0.0, "merging": False, "material": False, "smearing": False}
FAN = Particles(phi=np.linspace(-3, 3, 40), tgl=np.linspace(-0.9, 0.9, 40), pt=0.4, charge=np.resize([1, -1], 40))
ALL = Imperfections(
    gain_spread=0.1, dead_pads=0.02, drift_velocity_error=0.02, time_offset=3, distortion=1.0, field_variation=0.03
)


def fan(**imperfections):
    """The clusters in the order of their particles and rows, and the calibration."""
    event = simulate(particles=FAN, imperfections=imperfections, **CLEAN)
    clusters = {name.partition(".")[2]: column for name, column in event.frame.items()}
    clusters["particle"] = event.truth["rows.particle"]
    order = np.lexsort((clusters["row"], clusters["particle"]))
    return {name: column[order] for name, column in clusters.items()}, event.calibration


def interpolate(knots, *shares):
    """Linear in each leading axis, at a share of the way along it."""
    for share in shares:
        place = np.clip(share, 0, 1) * (len(knots) - 1)
        low = min(int(place), len(knots) - 2)
        knots = knots[low] + (place - low) * (knots[low + 1] - knots[low])
    return knots


def test_the_calibration_has_the_format_and_the_particles_stay_as_they_were():
    ideal, flawed = (simulate(time_bins=900, collisions=2, imperfections=each) for each in ({}, ALL))
    check_calibration(Calibration("all", flawed.calibration), TpcSettings.model_validate(flawed.settings))
    assert set(flawed.calibration) == {"gain", "drift_per_bin", "time_offset", "distortion", "field"}
    assert (ideal.calibration, ideal.settings) == ({}, flawed.settings)
    for name in ("pt", "phi", "eta", "mass", "charge", "vertex_z", "t0"):
        assert np.array_equal(ideal.truth[f"particles.{name}"], flawed.truth[f"particles.{name}"])


def test_velocity_and_offset_give_back_the_drift_length():
    (ideal, _), (late, calibration) = fan(), fan(drift_velocity_error=0.02, time_offset=3)
    assert calibration == pytest.approx({"drift_per_bin": 0.516 * 1.02, "time_offset": 3})
    np.testing.assert_allclose((late["time"] - 3) * calibration["drift_per_bin"], ideal["time"] * 0.516, atol=1e-3)


def test_a_cluster_gets_the_mean_gain_of_its_pads():
    (ideal, _), (uneven, calibration) = fan(), fan(gain_spread=0.1)
    gain, pads = calibration["gain"], np.arange(138)
    weight = np.exp(-0.5 * ((pads - ideal["pad"][:, None]) / ideal["sigma_pad"][:, None]) ** 2)
    weight *= pads < np.array(ALICE.n_pads)[ideal["row"], None]
    expected = np.average(gain[ideal["sector"], ideal["row"]], axis=1, weights=weight)
    assert (gain.mean(), gain.std()) == pytest.approx((1, 0.1), abs=0.015)
    np.testing.assert_allclose(uneven["qtot"] / ideal["qtot"], expected, rtol=2e-3)


def test_clusters_centred_on_dead_pads_are_lost():
    (ideal, _), (holed, calibration) = fan(), fan(dead_pads=0.1)
    assert calibration["gain"][holed["sector"], holed["row"], np.rint(holed["pad"]).astype(int)].all()
    assert len(holed["pad"]) / len(ideal["pad"]) == pytest.approx(0.9, abs=0.02)


def test_the_distortion_map_puts_clusters_back_on_their_helix():
    clusters, calibration = fan(distortion=2.0)
    moved = []
    for sector, row, pad, time, particle in zip(
        *(clusters[name][::7].tolist() for name in ("sector", "row", "pad", "time", "particle")), strict=True
    ):
        side = 1 if sector < 18 else -1
        y = side * (pad - (ALICE.n_pads[row] - 1) / 2) * ALICE.pad_width[row]
        x, y, drift = measured = np.array([ROW_X[row], y, time * 0.516])
        for _ in range(4):
            shares = (x - ROW_X[0]) / np.ptp(ROW_X), (y / x / np.tan(np.radians(10)) + 1) / 2, drift / 250
            x, y, drift = measured - interpolate(calibration["distortion"][sector], *shares)
        if not ROW_X[0] < x < ROW_X[-1]:
            continue
        radius = FAN.pt[particle] / (2.99792458e-3 * 0.5)
        centre = -1j * FAN.charge[particle] * radius * np.exp(1j * FAN.phi[particle])
        position = (x + 1j * y) * np.exp(1j * np.radians(20 * (sector % 18) + 10))
        arc = 2 * radius * np.arcsin(abs(position) / (2 * radius))
        assert abs(position - centre) == pytest.approx(radius, abs=0.01)
        assert side * (250 - drift) == pytest.approx(arc * FAN.tgl[particle], abs=0.01)
        moved.append(ROW_X[row] - x)
    assert 1.5 < max(moved) < 2.6


def test_the_field_map_has_the_stated_range_and_no_divergence():
    bz, br = np.moveaxis(fan(field_variation=0.03)[1]["field"].astype(float), -1, 0)
    r, z = np.linspace(0, ROW_X[-1] / np.cos(np.radians(10)), len(bz)), np.linspace(-250, 250, bz.shape[1])
    along, outward = np.gradient(bz, z, axis=1)[1:], np.gradient(r[:, None] * br, r, axis=0)[1:] / r[1:, None]
    assert (np.ptp(bz), bz[0, len(z) // 2]) == pytest.approx((0.03, 1), rel=1e-4)
    np.testing.assert_allclose(along[:-1, 1:-1], -outward[:-1, 1:-1], atol=1e-7)
