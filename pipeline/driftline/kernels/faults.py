"""How a kernel reports what it cannot handle. It cannot raise, so it leaves a record and goes on."""

from typing import NamedTuple

from driftline.kernels.array import I64
from driftline.kernels.language import atomic_add

KEPT_FAULTS = 16
FAULT_WORDS = 4


class Faults(NamedTuple):
    """A kernel's parameter, from `run.faults`."""

    words: I64
    """The number of faults, and then the code and parameters of the first few."""


def report_fault(faults: Faults, code: int, first: int, second: int, third: int) -> None:
    """Record a fault with three numbers that help to find its cause."""
    number = atomic_add(faults.words, 0, 1)
    if number < KEPT_FAULTS:
        start = 1 + number * FAULT_WORDS
        faults.words[start] = code
        faults.words[start + 1] = first
        faults.words[start + 2] = second
        faults.words[start + 3] = third
