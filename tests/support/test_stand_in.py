"""The stand-in takes the calls that CuPy does, and is as strict as it claims."""

import inspect
import re

import numpy as np
import pytest

from tests.support.stand_in import CALLS, CONSTANTS, StandIn
from tests.support.stand_in_memory import CudaError


@pytest.mark.ptx
def test_its_functions_and_constants_are_those_of_cupy():
    from cupy import cuda

    for module, names in CALLS.items():
        for name in names:
            # Cython puts the signature first in the docstring, with C types before the names.
            declared = re.match(rf"{name}\((.*?)\)", getattr(getattr(cuda, module), name).__doc__)[1]
            theirs = [parameter.split()[-1] for parameter in declared.split(",") if parameter]
            assert theirs == [str(p) for p in inspect.signature(getattr(StandIn(), name)).parameters.values()], name
    assert {name: getattr(cuda.runtime, name) for name in CONSTANTS} == CONSTANTS
    assert cuda.runtime.CUDARuntimeError(2).status == 2
    assert hasattr(cuda.driver, "CUDADriverError")


def test_a_copy_from_pageable_memory_spoils_every_later_call():
    gpu, pageable = StandIn(), np.zeros(8, np.uint8)
    gpu.setDevice(0)
    stream, event = gpu.streamCreateWithFlags(1), gpu.eventCreateWithFlags(0)
    gpu.memcpyAsync(gpu.malloc(8), pageable.ctypes.data, 8, CONSTANTS["memcpyHostToDevice"], stream)
    with pytest.raises(CudaError, match="no pinned memory"):  # noqa: PT012 - either call may be the first to know
        gpu.eventRecord(event, stream)
        gpu.eventSynchronize(event)
    with pytest.raises(CudaError, match="no pinned memory"):
        gpu.malloc(8)


def test_a_kernel_may_not_be_given_the_hosts_memory():
    gpu, host = StandIn(), np.zeros(1 << 20, np.uint8)
    gpu.setDevice(0)
    gpu.memory.check_pointers([gpu.malloc(8), 0, 2**40])
    with pytest.raises(CudaError, match="no device memory"):
        gpu.memory.check_pointers([host.ctypes.data])
