"""A chain with all that can go wrong in a kernel, and with steps that share memory and write to their inputs."""

from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np

from driftline import (
    I32,
    About,
    Calibration,
    Chain,
    Faults,
    Run,
    Settings,
    atomic_add,
    cpu_kernel,
    cpu_step,
    kernel,
    report_fault,
    step,
)


class Options(Settings):
    fatal: bool = True
    room: int = 1
    written: int = 1000
    """Only so many of the sums are written."""
    stray: int = 0


class Trouble(IntEnum):
    NEGATIVE = 7


class Numbers(NamedTuple):
    value: Annotated[I32, About("a count")]


class Doubled(NamedTuple):
    whole: I32
    tail: I32
    """A view of `whole`."""
    offset: I32


class Alias(NamedTuple):
    head: I32


class Marked(NamedTuple): ...


class Sums(NamedTuple):
    total: Annotated[I32, About("twice the number, the calibration's offset, and the marks")]


class Repeats(NamedTuple):
    row: Annotated[I32, About("each row as often as its number says, in any order")]


@kernel
def double(row: int, numbers: Numbers, options: Options, whole: I32, faults: Faults) -> None:
    if numbers.value[row] < 0:
        report_fault(faults, Trouble.NEGATIVE, row, numbers.value[row], len(whole))
    whole[row + options.stray] = 2 * numbers.value[row]


@cpu_kernel
def mark(row: int, head: I32) -> None:
    head[row] += 100


@kernel
def add_up(row: int, doubled: Doubled, total: I32) -> None:
    total[row] = (doubled.tail[row - 1] if row > 0 else doubled.whole[0]) + doubled.offset[0]


@kernel
def repeat(row: int, numbers: Numbers, needed: I32, rows: I32) -> None:
    first = atomic_add(needed, 0, max(numbers.value[row], 0))
    for place in range(first, min(first + numbers.value[row], len(rows))):
        rows[place] = row


@step
async def doubling(run: Run, numbers: Numbers, options: Options, calibration: Calibration) -> Doubled:
    whole = run.empty(len(numbers.value), np.int32)
    run.launch(double, len(whole), numbers, options, whole, run.faults(Trouble, fatal=options.fatal))
    return Doubled(whole, whole.part(1, len(whole)), run.upload(calibration.get("offset", [0]), np.int32))


@step
async def aliasing(run: Run, doubled: Doubled) -> Alias:
    return Alias(doubled.whole.part(0, 2))


@cpu_step
async def marking(run: Run, alias: Alias) -> Marked:
    run.launch(mark, len(alias.head), alias.head)
    return Marked()


@step
async def summing(run: Run, doubled: Doubled, marked: Marked, options: Options) -> Sums:
    total = run.empty(len(doubled.whole), np.int32)
    run.launch(add_up, min(len(total), options.written), doubled, total)
    return Sums(total)


@step
async def repeating(run: Run, numbers: Numbers, options: Options) -> Repeats:
    def attempt(room: int) -> tuple[I32, I32]:
        rows, needed = run.empty(room, np.int32), run.zeros(1, np.int32)
        run.launch(repeat, len(numbers.value), numbers, needed, rows)
        return rows, needed

    rows, count = await run.grow(options.room, attempt)
    return Repeats(rows.part(0, count))


CHAIN = Chain(
    name="faults",
    settings=Options,
    inputs={"numbers": Numbers},
    outputs={"sums": Sums, "repeats": Repeats, "numbers": Numbers},
    steps=(doubling, aliasing, marking, summing, repeating),
    check_calibration=lambda calibration, options: None,
)
