"""A kernel that breaks a rule gets a KernelError that says where and why."""

from typing import NamedTuple

import numpy as np
import pytest

from driftline import F32, I32, atomic_add, kernel, local_array
from driftline.errors import DeviceError, KernelError
from driftline.kernels.lowering import lower
from driftline.kernels.targets import CudaTarget

LOOKUP = np.arange(3)
both_compilers = pytest.mark.parametrize(
    "bench", ["cpu", pytest.param("ptx", marks=pytest.mark.ptx(gpu=False))], indirect=True
)
cpu_only = pytest.mark.parametrize("bench", ["cpu"], indirect=True)


class Pair(NamedTuple):
    left: F32
    right: F32


def twice(value: float) -> float:
    return 2.0 * value


def global_array(item: int, out: F32) -> None:
    out[item] = LOOKUP[item]


def numpy_call(item: int, out: F32) -> None:
    out[item] = np.sqrt(out[item])


def prints(item: int) -> None:
    print(item)


def misspelt(item: int, out: F32) -> None:
    out[item] = thrice(1.0)  # noqa: F821


def missing_column(item: int, pair: Pair) -> None:
    pair.middle[item] = 1.0


def renames_table(item: int, pair: Pair) -> None:
    other = pair
    other.left[item] = 1.0


def miscounts(item: int, out: F32) -> None:
    out[item] = twice(1.0, 2.0)


def unannotated(item: int, out) -> None:
    out[item] = 1.0


def takes_text(item: int, name: str, out: I32) -> None:
    out[item] = len(name)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (global_array, "global_array: a kernel cannot use LOOKUP; pass it as an argument"),
        (numpy_call, r"numpy_call: a kernel cannot use np\.sqrt"),
        (prints, "prints: a kernel cannot use print"),
        (misspelt, "misspelt: thrice is not defined"),
        (missing_column, r"missing_column: pair\.middle is no column"),
        (renames_table, "renames_table: .* a whole table can only be passed to a helper"),
        (miscounts, "miscounts: twice: too many positional arguments"),
        (unannotated, "out is a None, but a kernel takes arrays, numbers and tables"),
        (takes_text, "name is a .*str.*, but a kernel takes arrays"),
    ],
)
def test_what_no_compiler_needs_to_see(function, message):
    with pytest.raises(KernelError, match=message):
        lower(kernel(function), 1)


def mixes_integer(item: int, out: F32) -> None:
    out[item] = out[item] * item + 0.3


def divides_integers(item: int, out: F32) -> None:
    out[item] = item / len(out)


@both_compilers
@pytest.mark.parametrize("function", [mixes_integer, divides_integers])
def test_float64_is_refused(bench, function):
    with pytest.raises(KernelError, match=rf"{function.__name__} computes in float64; .* f32\(\)"):
        bench.start(kernel(function))


def float_atomic(item: int, out: F32) -> None:
    atomic_add(out, 0, 1.0)


def variable_length(item: int, out: F32) -> None:
    out[item] = local_array(item, np.float32)[0]


def variable_step(item: int, out: F32) -> None:
    for index in range(0, len(out), item):
        out[index] = 1.0


def raises(item: int, out: F32) -> None:
    assert out[item] > 0.0


@both_compilers
def test_a_type_error_is_ours_on_both_targets(bench):
    with pytest.raises(KernelError, match=r"variable_length does not compile for the [CG]PU"):
        bench.start(kernel(variable_length))


@cpu_only
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (float_atomic, "does not compile"),
        (variable_step, "can raise or allocate"),
        (raises, "can raise or allocate"),
    ],
)
def test_the_cpu_refuses_what_would_not_be_portable_or_repeatable(bench, function, message):
    with pytest.raises(KernelError, match=f"{function.__name__} {message}"):
        bench.start(kernel(function))


@pytest.mark.parametrize("arch", ["90", "sm_", "sm_60", "sm_90x"])
def test_an_unknown_architecture_is_refused(arch):
    with pytest.raises(DeviceError, match="sm_75 or later"):
        CudaTarget(arch)
