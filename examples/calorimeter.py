"""A user's own chain: find the showers in a calorimeter of square towers.

python examples/calorimeter.py
cd examples && driftline serve --chain calorimeter:CHAIN
"""

import asyncio
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from driftline import F32, I32, About, Chain, Columns, Engine, Run, Settings, compact, f32, kernel, step
from driftline.errors import FrameError


class Calorimeter(Settings):
    columns: int = Field(ge=1, le=1_000_000)
    """Towers in each row."""
    seed_energy: float = Field(default=0.5, ge=1e-6, le=1e6)
    """A shower's highest tower has at least this much, in GeV."""


class Towers(NamedTuple):
    energy: Annotated[F32, About("GeV; every tower, row by row")]


class Seeds(NamedTuple):
    tower: I32


class Showers(NamedTuple):
    energy: Annotated[F32, About("GeV, in the 3 x 3 towers about the highest")]
    x: Annotated[F32, About("centroid, in columns")]
    y: Annotated[F32, About("centroid, in rows")]


def energy_at(towers: Towers, detector: Calorimeter, row: int, column: int) -> float:
    """Noise below zero counts as nothing, and so does what lies beyond the edge."""
    if 0 <= column < detector.columns and 0 <= row * detector.columns < len(towers.energy):
        return max(towers.energy[row * detector.columns + column], 0.0)
    return 0.0


@kernel
def flag_peaks(tower: int, towers: Towers, detector: Calorimeter, flags: I32) -> None:
    row, column, energy = tower // detector.columns, tower % detector.columns, towers.energy[tower]
    flags[tower] = 1 if energy >= detector.seed_energy else 0
    for near in range(9):
        other = energy_at(towers, detector, row + near // 3 - 1, column + near % 3 - 1)
        if other > energy or (other == energy and near < 4):  # of equal towers, the first is the peak
            flags[tower] = 0


@kernel
def sum_showers(shower: int, seeds: Seeds, towers: Towers, detector: Calorimeter, showers: Showers) -> None:
    row, column = seeds.tower[shower] // detector.columns, seeds.tower[shower] % detector.columns
    total, x, y = 0.0, 0.0, 0.0
    for near_row in range(row - 1, row + 2):
        for near_column in range(column - 1, column + 2):
            energy = energy_at(towers, detector, near_row, near_column)
            total, x, y = total + energy, x + energy * f32(near_column), y + energy * f32(near_row)
    showers.energy[shower], showers.x[shower], showers.y[shower] = total, x / total, y / total


@step
async def find_seeds(run: Run, towers: Towers, detector: Calorimeter) -> Seeds:
    """List the towers that stand above their neighbours."""
    flags = run.empty(len(towers.energy), np.int32)
    run.launch(flag_peaks, len(flags), towers, detector, flags)
    peaks, number = compact(run, flags)
    return Seeds(peaks.part(0, await run.count(number)))


@step
async def measure(run: Run, seeds: Seeds, towers: Towers, detector: Calorimeter) -> Showers:
    """Give each shower its energy and place."""
    showers = Showers(*(run.empty(len(seeds.tower), np.float32) for _ in Showers._fields))
    run.launch(sum_showers, len(seeds.tower), seeds, towers, detector, showers)
    return showers


def check(table: str, columns: Columns, detector: Calorimeter) -> None:
    if len(columns["energy"]) % detector.columns:
        raise FrameError(f"towers.energy does not fill whole rows of {detector.columns}", column="towers.energy")


CHAIN = Chain("calorimeter", Calorimeter, {"towers": Towers}, {"showers": Showers}, (find_seeds, measure), check)


async def main() -> None:
    energy = np.zeros((8, 10))
    energy[2, 3:5], energy[7, 9] = (3.0, 1.0), 2.0
    async with Engine(chains=[CHAIN]) as engine:
        result = await engine.run({"towers.energy": energy.ravel()}, {"columns": 10}, "calorimeter")
    for energy, x, y in zip(*(result[f"showers.{name}"] for name in Showers._fields), strict=True):
        print(f"{energy:.1f} GeV at ({x:.2f}, {y:.2f})")


if __name__ == "__main__":
    asyncio.run(main())
