"""How far the fitted parameters lie from the true ones, in their units and in their stated errors."""

from dataclasses import dataclass

import numpy as np

from driftline.tpc.quality.columns import Floats, Ints, Tables, column, numbers
from driftline.tpc.quality.statistics import Spread, spread

MAX_STEP = 10.0
"""In cm. The truth is known at a particle's first cluster; further from it, scattering has changed the state."""
_VARIANCE_TERM = {"y": 0, "z": 2, "sin_phi": 5, "tgl": 9, "q_over_pt": 14}


@dataclass(frozen=True)
class Parameter:
    residual: Spread
    """Fitted less true."""
    pull: Spread
    """That over the fit's own error: a median of 0 and a width of 1 if the errors are right."""


def compare_parameters(truth: Tables, result: Tables, tracks: Ints, particles: Ints) -> dict[str, Parameter]:
    """For each parameter of the state at the tracks' inner ends, and for t0 if the frame was continuous."""
    fitted = {name: numbers(result, f"tracks.{name}")[tracks] for name in ("alpha", "x", "t0", *_VARIANCE_TERM)}
    true = {name: numbers(truth, f"particles.{name}")[particles] for name in (*fitted, "curvature")}
    expected = _moved_to(true, fitted["alpha"], fitted["x"])
    # A track's z holds for its own t0, and a later collision leaves less time to drift.
    late = fitted["t0"] - true["t0"]
    expected["z"] += np.sign(true["z"]) * late * column(truth, "meta.drift_per_bin")

    covariance = numbers(result, "tracks.cov")[tracks]
    compared = {
        name: _parameter(fitted[name] - expected[name], covariance[:, term]) for name, term in _VARIANCE_TERM.items()
    }
    if column(truth, "meta.continuous").any():
        compared["t0"] = _parameter(late, numbers(result, "tracks.t0_sigma")[tracks] ** 2)
    return compared


def _parameter(residual: Floats, variance: Floats) -> Parameter:
    stated = variance > 0
    return Parameter(spread(residual), spread(residual[stated] / np.sqrt(variance[stated])))


def _moved_to(state: dict[str, Floats], alpha: Floats, x: Floats) -> dict[str, Floats]:
    """The states along their helices, at `x` in the frames `alpha`; NaN where that is too far or never reached."""
    rotation = np.exp(1j * (state["alpha"] - alpha))
    position = (state["x"] + 1j * state["y"]) * rotation
    heading = np.exp(1j * np.arcsin(state["sin_phi"])) * rotation
    step = x - position.real
    sine = heading.imag + state["curvature"] * step
    reached = (np.abs(sine) < 1) & (heading.real > 0)
    start, end = np.angle(heading), np.arcsin(np.where(reached, sine, np.nan))
    chord = step / np.cos((start + end) / 2)
    moved = {
        "y": position.imag + chord * np.sin((start + end) / 2),
        "z": state["z"] + state["tgl"] * chord / np.sinc((end - start) / (2 * np.pi)),
        "sin_phi": sine,
        "tgl": state["tgl"],
        "q_over_pt": state["q_over_pt"],
    }
    return {name: np.where(np.abs(chord) <= MAX_STEP, values, np.nan) for name, values in moved.items()}
