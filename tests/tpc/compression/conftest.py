from contextlib import closing

import pytest

from driftline.devices.cpu import CpuDevice
from tests.support.codec import Codec


@pytest.fixture(scope="package")
def codec():
    """Any index out of bounds raises."""
    with closing(CpuDevice(2, check_bounds=True)) as device:
        yield Codec(device)
