import pytest

from driftline import Engine
from driftline.devices.cpu import CpuDevice
from driftline.tpc.simulation import simulate


@pytest.fixture(scope="session")
async def engine():
    async with Engine(threads=2) as engine:
        yield engine


@pytest.fixture(scope="session")
async def checked_engine():
    """Any index out of bounds raises."""
    async with Engine(CpuDevice(2, check_bounds=True)) as engine:
        yield engine


@pytest.fixture(scope="session")
def collision():
    return simulate("pbpb", seed=11, multiplicity=400)
