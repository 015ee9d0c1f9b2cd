"""Join the clouds of one pad row that a cluster finder could not tell apart."""

import numpy as np

from driftline.tpc.geometry import MAX_ROWS
from driftline.tpc.simulation.records import Clouds, Floats, Ints


def merge_overlaps(clouds: Clouds) -> tuple[Clouds, Ints]:
    """The merged clouds, with the moments of their summed charge, and which of them each original went into."""
    roots, group = np.unique(_lowest_connected(len(clouds), *_unresolved_pairs(clouds)), return_inverse=True)
    electrons = np.bincount(group, clouds.electrons).astype(np.float64)

    def moments(centre: Floats, width: Floats) -> tuple[Floats, Floats]:
        mean = np.bincount(group, clouds.electrons * centre) / electrons
        variance = np.bincount(group, clouds.electrons * (width**2 + (centre - mean[group]) ** 2)) / electrons
        return mean, np.sqrt(variance)

    y, width_y = moments(clouds.y, clouds.width_y)
    drift, width_z = moments(clouds.drift, clouds.width_z)
    sector, row, event = clouds.sector[roots], clouds.row[roots], clouds.event[roots]
    return Clouds(sector, row, y, drift, width_y, width_z, electrons, event), group


def _unresolved_pairs(clouds: Clouds) -> tuple[Ints, Ints]:
    """Two Gaussians of one height show a single peak when they are closer than their widths added."""
    plane = (clouds.event * (clouds.sector.max(initial=0) + 1) + clouds.sector) * MAX_ROWS + clouds.row
    order = np.lexsort((clouds.drift, plane))
    plane, clouds = plane[order], clouds.take(order)
    reach = clouds.drift + clouds.width_z + clouds.width_z.max(initial=0)

    # Round k pairs each cloud with the k-th after it in drift, for as long as that one could still touch it.
    pairs = [np.empty((2, 0), np.int64)]
    first = np.arange(len(clouds))
    for offset in range(1, len(clouds)):
        first = first[first + offset < len(clouds)]
        first = first[(plane[first + offset] == plane[first]) & (clouds.drift[first + offset] < reach[first])]
        if not len(first):
            break
        second = first + offset
        apart_y = (clouds.y[second] - clouds.y[first]) / (clouds.width_y[second] + clouds.width_y[first])
        apart_z = (clouds.drift[second] - clouds.drift[first]) / (clouds.width_z[second] + clouds.width_z[first])
        touching = first[apart_y**2 + apart_z**2 < 1]
        pairs.append(np.array([touching, touching + offset]))
    one, other = order[np.concatenate(pairs, axis=1)]
    return one, other


def _lowest_connected(count: int, one: Ints, other: Ints) -> Ints:
    """For each item, the lowest index that a chain of pairs leads to."""
    label = np.arange(count)
    while np.any(label[one] != label[other]):
        lower = np.minimum(label[one], label[other])
        np.minimum.at(label, one, lower)
        np.minimum.at(label, other, lower)
        label = label[label]
    return label
