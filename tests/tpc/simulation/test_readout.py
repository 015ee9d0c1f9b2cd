"""Frames read back with the detector's conventions, written out here in full."""

import numpy as np
import pytest

from driftline.tpc.geometry import preset
from driftline.tpc.simulation import PION_MASS, Particles, simulate

ALICE = preset("alice-run3")
IDEAL = {"noise_share": 0.0, "dead_share": 0.0, "merging": False, "material": False, "smearing": False}
FAN = Particles(phi=np.linspace(-3, 3, 200), tgl=np.linspace(-0.9, 0.9, 200), pt=3.5 * PION_MASS)


def decode(frame):
    """X + iY, and z."""
    sector, row = frame["clusters.sector"].astype(int), frame["clusters.row"]
    side = np.where(sector < 18, 1, -1)
    u = (frame["clusters.pad"] - (np.array(ALICE.n_pads)[row] - 1) / 2) * np.array(ALICE.pad_width)[row]
    alpha = np.radians(20 * (sector % 18) + 10)
    position = (np.array(ALICE.row_x)[row] + 1j * side * u) * np.exp(1j * alpha)
    return position, side * (250 - 0.516 * frame["clusters.time"])


@pytest.mark.parametrize(("tgl", "sector"), [(0.4, 2), (-0.4, 20)])
def test_pads_and_times_lead_back_to_the_track_on_either_side(tgl, sector):
    frame = simulate(particles=Particles(phi=np.radians(55), tgl=tgl, pt=1.0), bz=0.0, **IDEAL).frame
    position, z = decode(frame)
    assert frame["clusters.sector"].tolist() == [sector] * 152
    np.testing.assert_allclose(np.degrees(np.angle(position)), 55, atol=1e-4)
    np.testing.assert_allclose(z, tgl * np.abs(position), atol=1e-3)


def test_points_are_the_same_clusters_in_global_coordinates():
    clusters, points = simulate(seed=4).frame, simulate(seed=4, table="points").frame
    position, z = decode(clusters)
    np.testing.assert_allclose(points["points.x"] + 1j * points["points.y"], position, atol=1e-3)
    np.testing.assert_allclose(points["points.z"], z, atol=1e-3)
    assert np.array_equal(points["points.charge"], clusters["clusters.qtot"])


def test_a_minimum_ionising_cluster_peaks_near_20_at_half_the_drift():
    level = Particles(phi=FAN.phi, tgl=0.0, pt=FAN.pt, z=125.0)
    frame = simulate(particles=level, bz=0.0, **IDEAL).frame
    assert frame["clusters.qmax"].mean() == pytest.approx(20, rel=0.1)
    assert np.all(frame["clusters.qmax"] <= frame["clusters.qtot"])


def test_errors_are_about_a_millimetre_and_grow_with_the_drift():
    frame = (event := simulate(particles=FAN, bz=0.0, **IDEAL | {"smearing": True})).frame
    position, _ = decode(frame)
    across = (position * np.exp(-1j * FAN.phi[event.truth["rows.particle"]])).imag
    far, near = across[frame["clusters.time"] > 400], across[frame["clusters.time"] < 200]
    assert abs(across.mean()) < 0.003
    assert 0.04 < near.std() < 0.9 * far.std() < 0.12


def test_noise_takes_its_share_of_the_rows():
    owner = simulate(particles=FAN, **IDEAL | {"noise_share": 0.25}).truth["rows.particle"]
    assert np.mean(owner < 0) == pytest.approx(0.25, abs=0.005)


@pytest.mark.parametrize("share", [0.3, 1.0])
def test_dead_pads_lose_their_share_of_the_clusters(share):
    whole, holed = (len(simulate(particles=FAN, **IDEAL | {"dead_share": s}).frame["clusters.row"]) for s in (0, share))
    assert holed / whole == pytest.approx(1 - share, abs=0.03)


@pytest.mark.parametrize(("apart", "clusters"), [(0.1, 152), (5.0, 304)])
def test_close_tracks_share_clusters_and_keep_their_charge(apart, clusters):
    pair = Particles(phi=0.2, tgl=0.2, pt=1.0, z=[0.0, apart])
    merged, separate = (simulate(particles=pair, bz=0.0, **IDEAL | {"merging": on}) for on in (True, False))
    assert len(merged.frame["clusters.row"]) == clusters
    assert merged.truth["particles.n_hits"].tolist() == [152, 152]
    assert merged.frame["clusters.qtot"].sum() == pytest.approx(separate.frame["clusters.qtot"].sum(), rel=1e-5)
