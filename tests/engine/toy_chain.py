"""A user's chain in small: keep the samples above a threshold."""

from typing import Annotated, Literal, NamedTuple

import numpy as np

from driftline import F32, I32, About, Chain, Run, Settings, absent, check_range, compact, f32, kernel, step


class ToySettings(Settings):
    threshold: float
    """Samples above this are kept."""
    outputs: tuple[Literal["kept", "flags", "counts"], ...] = ("kept",)


class Counts(NamedTuple):
    adc: Annotated[I32, About("half units")]


class Samples(NamedTuple):
    value: Annotated[F32, About("units")]
    weight: Annotated[F32, About("1 by default", optional=True)]


class Flags(NamedTuple):
    above: Annotated[I32, About("0 or 1")]


class Kept(NamedTuple):
    row: Annotated[I32, About("the sample")]
    powers: Annotated[F32, About("the value and its square", width=2)]
    weight: Annotated[F32, About("where the samples have one", optional=True)]


@kernel
def halve(row: int, counts: Counts, values: F32) -> None:
    values[row] = 0.5 * f32(counts.adc[row])


@kernel
def flag_above(row: int, samples: Samples, settings: ToySettings, above: I32) -> None:
    above[row] = 1 if samples.value[row] > settings.threshold else 0


@kernel
def gather(index: int, samples: Samples, kept: Kept) -> None:
    value = samples.value[kept.row[index]]
    kept.powers[2 * index] = value
    kept.powers[2 * index + 1] = value * value
    if len(samples.weight) > 0:
        kept.weight[index] = samples.weight[kept.row[index]]


async def interlude(run: Run, settings: ToySettings) -> None:
    """Tests replace this, to act in the middle of a job."""


@step
async def calibrate(run: Run, counts: Counts) -> Samples:
    """Turn counts into samples.

    Only the first line is the summary.
    """
    values = run.empty(len(counts.adc), np.float32)
    run.launch(halve, len(values), counts, values)
    return Samples(values, absent(np.float32))


@step
async def discriminate(run: Run, samples: Samples, settings: ToySettings) -> Flags:
    above = run.empty(len(samples.value), np.int32)
    run.launch(flag_above, len(above), samples, settings, above)
    await interlude(run, settings)
    return Flags(above)


@step
async def select(run: Run, samples: Samples, flags: Flags) -> Kept:
    rows, number = compact(run, flags.above)
    count = await run.count(number)
    weight = run.empty(count, np.float32) if samples.weight.present else absent(np.float32)
    kept = Kept(rows.part(0, count), run.empty(2 * count, np.float32), weight)
    run.launch(gather, count, samples, kept)
    return kept


def check(table, columns, settings):
    if "weight" in columns:
        check_range(f"{table}.weight", columns["weight"], 0, 100)


CHAIN = Chain(
    name="toy",
    settings=ToySettings,
    inputs={"samples": Samples, "counts": Counts},
    outputs={"kept": Kept, "flags": Flags, "counts": Counts},
    steps=(calibrate, discriminate, select),
    check=check,
    wanted=lambda table, settings: settings.outputs,
)
