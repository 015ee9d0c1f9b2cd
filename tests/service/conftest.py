import pytest

from driftline_service.config import ClusterConfig
from driftline_service.jetstream.store import open_jetstream_store
from driftline_service.jobs.sqlite import open_sqlite_store
from tests.support.nats import STORES, cluster_name


@pytest.fixture(params=STORES)
def open_store(request, tmp_path):
    """For each kind of job store: a function that opens this test's store, as often as it is called."""
    if request.param == "sqlite":
        return lambda: open_sqlite_store(tmp_path)
    config = ClusterConfig([request.getfixturevalue("nats_url")], "a node", cluster_name(tmp_path), lease_seconds=5)
    return lambda: open_jetstream_store(tmp_path, config)


@pytest.fixture
async def store(open_store):
    async with open_store() as store:
        yield store
