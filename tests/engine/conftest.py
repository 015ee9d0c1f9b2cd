from functools import partial
from pathlib import Path

import pytest

from driftline import Engine
from driftline.devices.cpu import CpuDevice
from tests.support.modules import import_file
from tests.support.ptx_device import PtxDevice


@pytest.fixture(scope="session")
def toy():
    return import_file(Path(__file__).with_name("toy_chain.py"))


@pytest.fixture
async def engine(toy):
    async with Engine("cpu", threads=2, chains=[toy.CHAIN]) as engine:
        yield engine


@pytest.fixture(scope="session")
def faulty():
    return import_file(Path(__file__).with_name("fault_chain.py"))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.ptx)])
def new_device(request):
    """Makes a device of each kind in turn."""
    return PtxDevice if request.param == "cuda" else partial(CpuDevice, 2)
