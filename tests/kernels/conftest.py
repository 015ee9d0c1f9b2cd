from contextlib import closing

import pytest

from driftline.devices.cpu import CpuDevice
from tests.support.bench import Bench
from tests.support.ptx_device import PtxDevice

DEVICES = {"cpu": lambda: CpuDevice(2), "checked": lambda: CpuDevice(2, check_bounds=True), "ptx": PtxDevice}


@pytest.fixture(scope="module", params=["cpu", pytest.param("ptx", marks=pytest.mark.ptx)])
def bench(request):
    """Each target in turn. A test may ask for `checked`, the CPU with bounds checks, by indirect parametrisation."""
    with closing(DEVICES[request.param]()) as device:
        yield Bench(device)
