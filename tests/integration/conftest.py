import pytest

from tests.integration.harness import serving, toy_environment
from tests.support.nats import STORES, cluster_name


@pytest.fixture(scope="session")
def toy_env(tmp_path_factory):
    return toy_environment(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="session")
async def toy(toy_env, tmp_path_factory):
    """A shared server with the default limits. Tests leave it ready and idle."""
    async with serving(tmp_path_factory.mktemp("toy"), env=toy_env) as server:
        yield server


@pytest.fixture(scope="session", params=STORES)
def store_flags(request):
    """For each kind of job store: a function from a data folder to the flags that give it a store of its own."""
    if request.param == "sqlite":
        return lambda data_dir: []
    url = request.getfixturevalue("nats_url")
    return lambda data_dir: ["--nats", url, "--cluster", cluster_name(data_dir), "--lease", "5"]


@pytest.fixture(scope="session")
def start_node(store_flags, toy_env):
    """`serving`, with the toy chain, on each kind of store."""
    return lambda data_dir, *flags, **options: serving(data_dir, *store_flags(data_dir), *flags, env=toy_env, **options)


@pytest.fixture(scope="session")
async def node(start_node, tmp_path_factory):
    """Like `toy`, on each kind of store."""
    async with start_node(tmp_path_factory.mktemp("node")) as server:
        yield server
