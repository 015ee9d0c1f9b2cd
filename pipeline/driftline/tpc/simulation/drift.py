"""From a row crossing to the cloud of electrons that reaches the pad plane. Lengths are in cm."""

import numpy as np

from driftline.tpc.geometry import Geometry
from driftline.tpc.simulation.records import Clouds, Crossings, Floats

ELECTRONS_PER_CM = 36.0
"""The mean for a minimum-ionising particle."""
DIFFUSION = 0.021
"""In cm per root cm of drift, along the drift and across it."""
MAX_SIN_PHI = 0.97
"""A track that runs more nearly along a row leaves a streak in it, and no cluster."""

_RESPONSE_WIDTH = 0.2
_RESOLUTION_FLOOR = 0.045
# Exponential gain fluctuations halve the number of electrons that count towards a centroid.
_EFFECTIVE_ELECTRON_SHARE = 0.5
# A few large collisions hold most of the charge, so far fewer points sample the track's length within a row.
_EFFECTIVE_COLLISIONS_PER_ROOT_CM = 6.0
_MOYAL_WIDTH = 0.2
_MOYAL_MEAN = np.euler_gamma + np.log(2)


def cloud_width(drift: Floats, extent: Floats, diffusion: float) -> Floats:
    """The RMS size from diffusion, from the track's `extent` within the row, and from the pads and electronics."""
    return np.sqrt(diffusion**2 * drift + extent**2 / 12 + _RESPONSE_WIDTH**2)


def drift_to_pads(
    crossings: Crossings, geometry: Geometry, rng: np.random.Generator, *, diffusion: float, smearing: bool
) -> Clouds:
    """One cloud for each crossing, in the same order."""
    arc = geometry.heights()[crossings.row] / np.abs(np.cos(crossings.phi))
    path = arc * np.hypot(1, crossings.tgl)
    extents = np.array([arc * np.sin(crossings.phi), arc * crossings.tgl])
    drift = geometry.drift_length - np.abs(crossings.z)

    # Minus the logarithm of a squared normal deviate has Moyal's distribution, the closed-form likeness of Landau's.
    moyal = -np.log(rng.standard_normal(len(crossings)) ** 2)
    straggling = (1 + _MOYAL_WIDTH * moyal) / (1 + _MOYAL_WIDTH * _MOYAL_MEAN)
    electrons = np.maximum(ELECTRONS_PER_CM * crossings.ionisation * path * straggling, 1.0)

    from_diffusion = diffusion**2 * drift / (_EFFECTIVE_ELECTRON_SHARE * electrons)
    from_angle = extents**2 / 12 / (_EFFECTIVE_COLLISIONS_PER_ROOT_CM * np.sqrt(path * crossings.ionisation))
    resolution = np.sqrt(_RESOLUTION_FLOOR**2 + from_diffusion + from_angle)
    error_y, error_drift = smearing * resolution * rng.standard_normal(resolution.shape)
    width_y, width_z = cloud_width(drift, extents, diffusion)
    return Clouds(
        sector=crossings.sector,
        row=crossings.row,
        y=crossings.y + error_y,
        drift=np.clip(drift + error_drift, 0, geometry.drift_length),
        width_y=width_y,
        width_z=width_z,
        electrons=electrons,
        event=np.zeros(len(crossings), np.int64),
    )
