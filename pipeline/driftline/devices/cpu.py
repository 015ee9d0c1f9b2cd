"""The CPU as a device: a fixed set of threads that serves all streams and shares out their large launches."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from driftline.devices.arena import ALIGNMENT, Arena, Block
from driftline.devices.cpu_launch import CpuKernel
from driftline.devices.cpu_stream import CpuStream
from driftline.devices.pool import Pool
from driftline.errors import DeviceLostError, DeviceMemoryError
from driftline.kernels.kernel import Kernel, Loaded
from driftline.kernels.lowering import lower
from driftline.kernels.targets import CpuTarget, Progress, build

SMALLEST_BLOCK = 1 << 30  # pages cost nothing until they are touched, and holes join only within a block


def host_block(size: int) -> Block:
    try:
        memory = np.empty(size + ALIGNMENT, np.uint8)
    except MemoryError:
        raise DeviceMemoryError(f"the host cannot give {size >> 20} MiB more; split the frame") from None
    return Block(memory.ctypes.data + -memory.ctypes.data % ALIGNMENT, size, memory)


class CpuDevice:
    name = "cpu"
    lost: DeviceLostError | None = None

    def __init__(self, threads: int, *, check_bounds: bool = False) -> None:
        self._target = CpuTarget(check_bounds=check_bounds)
        self._kernels = Loaded[CpuKernel]()
        self.pool = Pool(threads, "driftline-cpu")
        self.width = threads * self._target.lanes

    @property
    def host(self) -> Self:
        return self

    def load(self, kernels: Iterable[Kernel[...]], progress: Progress | None) -> None:
        for kernel, code in build(kernels, self._target, progress, self.pool.size).items():
            self._kernels[kernel] = CpuKernel(lower(kernel, self._target.lanes), code, self.pool)

    def new_stream(self, *, timed: bool = True) -> CpuStream:
        return CpuStream(self._kernels, self.pool)

    def new_arena(self) -> Arena:
        return Arena(host_block, SMALLEST_BLOCK)

    def pinned(self, array: NDArray[Any]) -> AbstractContextManager[None]:
        return nullcontext()

    def describe(self) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        self.pool.close()
