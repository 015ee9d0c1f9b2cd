"""Fixtures that give a pytest-asyncio test a live service. In conftest.py:

pytest_plugins = ["driftline_service.testing"]
"""

from collections.abc import AsyncIterator, Iterator

import pytest
import pytest_asyncio

from driftline_service.client.asynchronous import Client
from driftline_service.client.local import local_server


@pytest.fixture(scope="session")
def driftline_flags() -> list[str]:
    """Flags for `driftline serve`. Override it to add some, such as `--chain` for a chain of your own."""
    return []


@pytest.fixture(scope="session")
def driftline_url(driftline_flags: list[str]) -> Iterator[str]:
    """One server for all tests. It is a process of its own, so it belongs to no test's event loop."""
    with local_server(*driftline_flags) as url:
        yield url


@pytest_asyncio.fixture(loop_scope="function")
async def driftline_client(driftline_url: str) -> AsyncIterator[Client]:
    """It has little patience, so that a test of a server that refuses fails soon."""
    async with Client(driftline_url, token="", patience=30) as client:
        yield client
