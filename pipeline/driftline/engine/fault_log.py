"""The host's side of faults: each launch's record is copied back with the next wait, which costs no wait of its own."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftline.errors import Fault, KernelFaultError
from driftline.kernels.faults import FAULT_WORDS, KEPT_FAULTS

RECORD_WORDS = 1 + KEPT_FAULTS * FAULT_WORDS


class FaultRecord(NamedTuple):
    step: str
    kernel: str
    codes: type[IntEnum]
    fatal: bool
    words: NDArray[np.int64]

    def read(self) -> KernelFaultError | None:
        """What the launch reported, if anything."""
        if not (count := int(self.words[0])):
            return None
        rows = sorted(self.words[1:].reshape(-1, FAULT_WORDS)[:count].tolist())
        faults = [Fault(self.step, self.kernel, self.codes(code), tuple(numbers)) for code, *numbers in rows]
        return KernelFaultError(faults, count)
