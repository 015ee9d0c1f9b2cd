"""Tables, settings, helpers and constants reach compiled code with the meaning that they have in Python."""

import math
from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np
import pytest
from pydantic import Field

from driftline import F32, I32, I64, About, Settings, absent, kernel
from driftline.errors import KernelError
from driftline.kernels.lowering import lower

TENTH = 0.1
NEGATIVE = -3


class Flag(IntEnum):
    EDGE = 4


class Hits(NamedTuple):
    y: Annotated[F32, About("cm")]
    charge: F32
    unused: I32


class Window(Settings):
    low: float = Field(1.5, ge=0)
    label: str = "no kernel could take this"


class Cuts(Settings):
    window: Window = Window()
    offset: int = 2**33
    mirror: bool = True


class Event(NamedTuple):
    hits: Hits
    scale: float


def weight(hits: Hits, hit: int) -> float:
    return hits.charge[hit] if len(hits.charge) > 0 else 1.0


def weighted(hits: Hits, hit: int, window: Window) -> tuple[float, bool]:
    return hits.y[hit] * weight(hit=hit, hits=hits), hits.y[hit] > window.low


@kernel
def weigh(hit: int, event: Event, cuts: Cuts, out: F32, passed: I64) -> None:
    """A docstring and an annotation are left out of the compiled text."""
    value: float
    value, inside = weighted(event.hits, hit, cuts.window)
    sign: float = -1.0 if cuts.mirror else 1.0
    out[hit] = sign * event.scale * value
    passed[hit] = cuts.offset if inside else 0


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("charge", "cuts", "expected", "expected_passed"),
    [
        (floats(10, 20), Cuts(), [-5, -20], [0, 2**33]),
        (absent(np.float32), Cuts(window=Window(low=0.5), offset=-1, mirror=False), [0.5, 1], [-1, -1]),
    ],
)
async def test_nested_tables_and_settings_are_arguments(bench, charge, cuts, expected, expected_passed):
    out, passed = np.empty(2, np.float32), np.empty(2, np.int64)
    await bench.call(weigh, 2, Event(Hits(floats(1, 2), charge, None), 0.5), cuts, passed=passed, out=out)
    assert (out.tolist(), passed.tolist()) == (expected, expected_passed)


def test_only_the_fields_that_are_read_are_passed():
    assert [".".join(slot.path) for slot in lower(weigh, 1).slots] == [
        *("event.hits.charge", "event.hits.y", "event.scale"),
        *("cuts.mirror", "cuts.offset", "cuts.window.low", "out", "passed"),
    ]


async def test_an_array_of_another_type_is_refused_by_name(bench):
    event = Event(Hits(np.ones(1), floats(1), None), 1.0)
    with pytest.raises(KernelError, match=r"weigh takes event\.hits\.y as float32, not float64"):
        await bench.call(weigh, 1, event, Cuts(), floats(0), np.zeros(1, np.int64))


@pytest.mark.parametrize("arguments", [(), (None, Cuts(), None, None)], ids=["too few", "no table"])
async def test_arguments_that_do_not_fit_name_the_kernel(bench, arguments):
    with pytest.raises(KernelError, match="weigh was launched with the wrong arguments"):
        await bench.call(weigh, 1, *arguments)


@kernel
def literals(item: int, xs: F32, out: F32, whole: I64) -> None:
    out[0] = 1.0 if xs[0] == 0.1 else 0.0
    out[1] = 1.0 if xs[0] == TENTH else 0.0
    out[2] = (xs[1] + 1.0) - xs[1]
    out[3] = xs[1] * (1 / 4)
    out[4] = math.pi
    out[5] = -math.inf
    whole[0] = Flag.EDGE | 1
    whole[1] = NEGATIVE**2
    whole[2] = item - NEGATIVE


async def test_float_literals_are_float32_and_constants_keep_their_values(bench):
    out, whole = np.empty(6, np.float32), np.empty(3, np.int64)
    await bench.call(literals, 1, floats(0.1, 2**25), out, whole)
    assert out.tolist() == [1, 1, 0, 2**23, float(np.float32(math.pi)), -math.inf]
    assert whole.tolist() == [5, 9, 3]


@kernel
def collatz(item: int, steps: I32) -> None:
    if item == 0:
        return
    value, count = item, 0
    while True:
        if value == 1:
            break
        count += 1
        if value % 2 == 0:
            value //= 2
            continue
        value = 3 * value + 1
    steps[item] = count


async def test_control_flow(bench):
    steps = np.full(9, -1, np.int32)
    await bench.call(collatz, 8, steps)
    assert steps.tolist() == [-1, 0, 1, 7, 2, 5, 8, 16, -1]
