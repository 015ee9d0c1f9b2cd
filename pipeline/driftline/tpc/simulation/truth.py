"""What a simulated frame really holds: `rows`, `links`, `particles`, `collisions` and `meta`."""

import numpy as np
from numpy.typing import NDArray

from driftline.tpc.geometry import Geometry
from driftline.tpc.simulation import gas
from driftline.tpc.simulation.collisions import Collisions
from driftline.tpc.simulation.options import Options
from driftline.tpc.simulation.particles import Particles
from driftline.tpc.simulation.records import Columns, Crossings, Floats, Ints

TRUTH_FORMAT = 1


def tabulate_truth(
    particles: Particles, hits: Crossings, electrons: Floats, frame_row: Ints, n_rows: int, geometry: Geometry
) -> Columns:
    """`hits` are the crossings that were seen; each left its `electrons` in its `frame_row`."""
    seen, first = np.unique(hits.particle, return_index=True)

    def spread(values: NDArray[np.generic], missing: float) -> NDArray[np.generic]:
        """One entry for every particle, from one for each that was seen."""
        column = np.full(len(particles), missing, values.dtype)
        column[seen] = values
        return column

    # Legs count from the first that was seen.
    leg = hits.leg - hits.leg[first][np.searchsorted(seen, hits.particle)]
    links = _links(frame_row, hits.particle, leg, electrons)
    on_first_leg = links["links.particle"][links["links.leg"] == 0]
    columns: Columns = {
        "mass": particles.mass,
        "charge": particles.charge.astype(np.int8),
        "primary": particles.primary,
        "ionisation": gas.ionisation(particles.momentum, particles.mass, particles.charge),
        "vertex_x": particles.x,
        "vertex_y": particles.y,
        "vertex_z": particles.z,
        "t0": particles.t0,
        "pt": particles.pt,
        "phi": np.arctan2(np.sin(particles.phi), np.cos(particles.phi)),
        "eta": np.arcsinh(particles.tgl),
        "n_hits": np.bincount(on_first_leg, minlength=len(particles)).astype(np.int32),
        "first_cluster": spread(frame_row[first].astype(np.int32), -1),
        "outward": spread(np.cos(hits.phi[first]) > 0, False),
        **{name: spread(values, np.nan) for name, values in _track_states(hits.take(first), geometry).items()},
    }
    return _rows(links, n_rows) | links | {f"particles.{name}": column for name, column in columns.items()}


def tabulate_collisions(collisions: Collisions, collision: Ints, *, numbered: bool) -> Columns:
    """`collision` has an entry for each particle. If `numbered`, each collision is an event of its own."""
    columns = vars(collisions) | ({"event": np.arange(len(collisions))} if numbered else {})
    return {f"collisions.{name}": column for name, column in columns.items()} | {
        "particles.collision": collision.astype(np.int32)
    }


def tabulate_places(frame: Columns) -> Columns:
    """Where the true clusters lie, so that those of a cluster finder or a decompression can be matched to them."""
    names = ("event", "sector", "row", "pad", "time")
    return {f"rows.{name}": frame[f"clusters.{name}"].copy() for name in names if f"clusters.{name}" in frame}


def tabulate_meta(options: Options) -> Columns:
    """One row, with what scoring must know about the frame."""
    facts = {
        "format": TRUTH_FORMAT,
        "digits": options.table == "digits",
        "continuous": options.time_bins is not None,
        "drift_per_bin": options.true_drift_per_bin,
    }
    return {f"meta.{name}": np.array([fact]) for name, fact in facts.items()}


def _links(frame_row: Ints, particle: Ints, leg: Ints, electrons: Floats) -> Columns:
    """By frame row, with the largest contribution first."""
    # Where a looper's two legs merge at its turn, the earlier keeps the cluster.
    _, once = np.unique(frame_row * (particle.max(initial=0) + 1) + particle, return_index=True)
    order = once[np.lexsort((-electrons[once], frame_row[once]))]
    columns = {"cluster": frame_row, "particle": particle, "leg": leg}
    return {f"links.{name}": column[order].astype(np.int32) for name, column in columns.items()}


def _rows(links: Columns, n_rows: int) -> Columns:
    rows, largest = np.unique(links["links.cluster"], return_index=True)
    particle, leg = np.full((2, n_rows), -1, np.int32)
    particle[rows], leg[rows] = links["links.particle"][largest], links["links.leg"][largest]
    return {"rows.particle": particle, "rows.leg": leg}


def _track_states(hits: Crossings, geometry: Geometry) -> dict[str, Floats]:
    """Track parameters describe outward flight, so an inward particle is given as its opposite on the same helix."""
    direction = np.sign(np.cos(hits.phi))
    return {
        "alpha": geometry.alphas()[hits.sector % geometry.sectors_per_side],
        "x": np.array(geometry.row_x)[hits.row],
        "y": hits.y,
        "z": hits.z,
        "sin_phi": direction * np.sin(hits.phi),
        "tgl": direction * hits.tgl,
        "q_over_pt": direction * hits.q_over_pt,
        "curvature": direction * hits.curvature,
    }
