"""Every word of the kernel language, on each target."""

import math

import numpy as np
import pytest

from driftline import (
    F32,
    I32,
    I64,
    LANES,
    U8,
    atomic_add,
    atomic_max,
    atomic_min,
    clamp,
    f32,
    float_bits,
    grouped_kernel,
    kernel,
    lane_of,
    local_array,
)
from driftline.errors import KernelError
from driftline.kernels.language import PRIMITIVES

TERMS = 3
SUM, POWER, FIELDS = 0, 1, 2


@kernel
def convert(item: int, whole: I64, real: F32, rounded: F32, bits: I64, truncated: I32) -> None:
    rounded[item] = f32(whole[item]) * 0.5
    bits[item] = float_bits(real[item])
    truncated[item] = int(real[item])


async def test_conversions(bench):
    whole, real = np.array([0, -7, 2**24 + 1, 2**40]), np.array([-0.0, -1.75, 1e-40, 2.99], np.float32)
    rounded, bits, truncated = np.empty(4, np.float32), np.empty(4, np.int64), np.empty(4, np.int32)
    await bench.call(convert, 4, whole, real, rounded, bits, truncated)
    assert rounded.tolist() == [0, -3.5, 2**23, 2**39]
    assert bits.tolist() == real.view(np.int32).tolist()
    assert truncated.tolist() == [0, -1, 0, 2]


@kernel
def integer_maths(item: int, small: U8, signed: I32, out: I64) -> None:
    out[6 * item] = 20 * small[item]
    out[6 * item + 1] = small[item] - small[0]
    out[6 * item + 2] = signed[item] // 7
    out[6 * item + 3] = signed[item] % 7
    out[6 * item + 4] = (signed[item] << 32) | small[item]
    out[6 * item + 5] = signed[item] * signed[item]


async def test_integers_are_read_as_int64_and_divide_as_in_python(bench):
    small, signed = np.array([200, 255, 0, 35], np.uint8), np.array([-15, 15, -(2**31), 2**31 - 1], np.int32)
    out = np.empty((4, 6), np.int64)
    await bench.call(integer_maths, 4, small, signed, out)
    pairs = zip(small.tolist(), signed.tolist(), strict=True)
    assert out.tolist() == [[20 * a, a - 200, b // 7, b % 7, (b << 32) | a, b * b] for a, b in pairs]


@kernel
def negate(item: int, small: U8, signed: I32, real: F32, out: I64) -> None:
    held = small[item]
    out[0], out[1], out[2] = -held, ~held, -signed[item]
    real[item] = -real[item]


async def test_negation_widens_integers_and_keeps_a_floats_zero(bench):
    real, out = np.zeros(1, np.float32), np.empty(3, np.int64)
    await bench.call(negate, 1, np.array([200], np.uint8), np.array([-(2**31)], np.int32), real, out)
    assert (out.tolist(), np.signbit(real[0])) == ([-200, -201, 2**31], True)


@kernel
def look_up(item: int, rows: U8, table: I32, found: I32) -> None:
    pair = (0.5, table[rows[item]])
    found[item] = pair[1]
    table[rows[item]] = -1
    atomic_add(table, rows[item], -1)


async def test_a_uint8_index_is_never_negative(bench):
    rows, memory = np.array([0, 127, 128, 255], np.uint8), np.arange(-256, 256, dtype=np.int32)
    table, found = memory[256:], np.empty(4, np.int32)
    await bench.call(look_up, 4, rows, table, found)
    assert found.tolist() == rows.tolist()
    assert table[rows].tolist() == [-2] * 4


@kernel
def float_maths(item: int, xs: F32, ys: F32, out: F32) -> None:
    x, y, first = xs[item], ys[item], 10 * item
    out[first] = math.sqrt(abs(x)) / y
    out[first + 1] = math.copysign(min(x, y), max(x, y))
    out[first + 2] = math.log(abs(x))
    out[first + 3] = math.exp(y)
    out[first + 4] = math.atan2(y, x)
    out[first + 5] = math.asin(y)
    out[first + 6] = math.asinh(x)
    out[first + 7] = f32(math.floor(x))
    out[first + 8] = x**2
    out[first + 9] = 1.0 / (x - x)


async def test_float_maths(bench):
    x, y = (np.random.default_rng(1).uniform(-1, 1, (2, 100)) * [[50], [1]]).astype(np.float32)
    out = np.empty((100, 10), np.float32)
    await bench.call(float_maths, 100, x, y, out)
    algebra = [np.sqrt(abs(x)) / y, np.copysign(np.minimum(x, y), np.maximum(x, y))]
    functions = [np.log(abs(x)), np.exp(y), np.arctan2(y, x), np.arcsin(y), np.arcsinh(x), np.floor(x)]
    np.testing.assert_allclose(out.T, [*algebra, *functions, x * x, np.full(100, np.inf)], rtol=1e-6)


@kernel
def limit(item: int, values: F32, limited: F32, cells: I32) -> None:
    limited[item] = clamp(values[item], -1.0, 9.0)
    cells[item] = int(clamp(values[item], 0.0, 9.0))


async def test_clamp_makes_any_float_a_safe_index(bench):
    values = np.tile(np.array([np.nan, -np.inf, np.inf, -5, 3.5, 1e30], np.float32), 20)
    limited, cells = np.empty(120, np.float32), np.empty(120, np.int32)
    await bench.call(limit, 120, values, limited, cells)
    assert limited.tolist() == [-1, -1, 9, -1, 3.5, 9] * 20
    assert cells.tolist() == [0, 0, 9, 0, 3, 9] * 20


@kernel
def reverse_rows(item: int, values: I32) -> None:
    held = local_array(2 * TERMS, np.int32)
    for index in range(len(held)):
        held[index] = values[item * len(held) + index]
    for index in range(len(held)):
        values[item * len(held) + index] = held[len(held) - 1 - index]


async def test_a_local_array_is_private_to_its_item(bench):
    values = np.arange(60_000, dtype=np.int32).reshape(-1, 6)
    expected = values[:, ::-1].copy()
    await bench.call(reverse_rows, len(values), values)
    assert np.array_equal(values, expected)


def add_term(state: F32, x: float) -> None:
    state[POWER] *= x
    state[SUM] += state[POWER]


@grouped_kernel
def power_series(first: int, count: int, xs: F32, sums: F32, fields: I32) -> None:
    group = local_array(FIELDS * LANES, np.float32)
    for lane in range(LANES):
        state = lane_of(group, lane)
        state[SUM], state[POWER] = 0.0, 1.0
    for _ in range(TERMS):
        for lane in range(LANES):
            add_term(lane_of(group, lane), xs[min(first + lane, count - 1)])
    for lane in range(min(LANES, count - first)):
        sums[first + lane] = lane_of(group, lane)[SUM]
        fields[first + lane] = len(lane_of(group, lane))


@pytest.mark.parametrize("count", [0, 1, 16, 17, 200])
async def test_a_group_keeps_its_lanes_apart_and_may_be_partly_filled(bench, count):
    xs, sums, fields = (
        np.arange(count, dtype=np.float32),
        np.full(count + 16, -1, np.float32),
        np.empty(count, np.int32),
    )
    await bench.call(power_series, count, count, xs, sums, fields)
    assert sums.tolist() == [x + x**2 + x**3 for x in range(count)] + [-1] * 16
    assert fields.tolist() == [FIELDS] * count


@kernel
def tally(item: int, values: I32, narrow: I32, wide: I64, tickets: I32) -> None:
    tickets[item] = atomic_add(narrow, 0, 1)
    atomic_min(narrow, 1, values[item])
    atomic_max(narrow, 2, values[item])
    atomic_add(wide, 0, values[item])
    atomic_min(wide, 1, values[item] << 20)
    atomic_max(wide, 2, values[item] << 20)


async def test_atomics_lose_no_update(bench):
    values = np.random.default_rng(1).integers(-(2**31), 2**31, 200_000, dtype=np.int32)
    narrow, wide, tickets = np.zeros(3, np.int32), np.zeros(3, np.int64), np.empty_like(values)
    await bench.call(tally, len(values), values, narrow, wide, tickets)
    low, high = int(values.min()), int(values.max())
    assert narrow.tolist() == [len(values), low, high]
    assert wide.tolist() == [values.sum(dtype=np.int64), low << 20, high << 20]
    assert np.array_equal(np.sort(tickets), np.arange(len(values)))


@kernel
def exchange(item: int, cells: I32, before: I64) -> None:
    before[0] = atomic_add(cells, 0, -3)
    before[1] = atomic_min(cells, 1, -9)
    before[2] = atomic_max(cells, 2, 9)


async def test_atomics_return_what_was_there(bench):
    cells, before = np.array([-1, -2, -3], np.int32), np.empty(3, np.int64)
    await bench.call(exchange, 1, cells, before)
    assert (before.tolist(), cells.tolist()) == ([-1, -2, -3], [-4, -9, 9])


@pytest.mark.parametrize("primitive", sorted(PRIMITIVES, key=lambda each: each.__name__))
def test_a_primitive_refuses_to_run_on_the_host(primitive):
    with pytest.raises(KernelError, match=f"{primitive.__name__} can be called only inside a kernel"):
        primitive(1)
