"""How much of an ideal detector's resolution a calibration gives back to an imperfect one.

Every detector sees the same particles. Run: python benchmarks/calibration.py
"""

import argparse
import asyncio

from driftline import Calibration, Engine
from driftline.tpc.quality import Quality, score
from driftline.tpc.simulation import simulate

IMPERFECTIONS = {"gain_spread": 0.1, "distortion": 1.0, "field_variation": 0.03}
TOLERANCE = 1.15


async def measure(seed: int, multiplicity: float) -> dict[str, Quality]:
    ideal = simulate("pbpb", seed=seed, multiplicity=multiplicity)
    flawed = simulate("pbpb", seed=seed, multiplicity=multiplicity, imperfections=IMPERFECTIONS)
    calibration = Calibration("simulated", flawed.calibration)
    async with Engine() as engine:
        return {
            "ideal": score(ideal.truth, await engine.run(ideal.frame, ideal.settings)),
            "calibrated": score(flawed.truth, await engine.run(flawed.frame, flawed.settings, calibration=calibration)),
            "uncalibrated": score(flawed.truth, await engine.run(flawed.frame, flawed.settings)),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--multiplicity", type=float, default=1900, help="dN/deta (default: central Pb-Pb)")
    arguments = parser.parse_args()
    scores = asyncio.run(measure(arguments.seed, arguments.multiplicity))
    ideal = scores["ideal"]
    worse = {
        name: (quality.pt_resolution / ideal.pt_resolution, quality.dedx_resolution / ideal.dedx_resolution)
        for name, quality in scores.items()
    }
    print(f"{ideal.n_findable:,} findable particles; imperfections: {IMPERFECTIONS}\n")
    print(f"{'':12}  efficiency  pT res.  of ideal  dE/dx res.  of ideal")
    for name, quality in scores.items():
        print(
            f"{name:12}  {quality.efficiency:10.2%}  {quality.pt_resolution:7.3%}  {worse[name][0]:8.2f}"
            f"  {quality.dedx_resolution:10.3%}  {worse[name][1]:8.2f}"
        )
    print(f"\nCalibrated, both are within {TOLERANCE} of ideal: {all(r <= TOLERANCE for r in worse['calibrated'])}")
    print(f"Uncalibrated, both are beyond that: {all(r > TOLERANCE for r in worse['uncalibrated'])}")


if __name__ == "__main__":
    main()
