import json
import secrets
from multiprocessing.shared_memory import SharedMemory

import pytest

from tests.integration.harness import serving, toy_environment
from tests.kserve.calls import PREFIX


@pytest.fixture(scope="session")
def start(tmp_path_factory):
    """`serving`, with the toy chain, its preset `triple`, and 4 MiB for a frame."""
    env = toy_environment(site := tmp_path_factory.mktemp("site"))
    (site / "triple.json").write_text(json.dumps({"factor": 3}))
    usual = ["--preset", f"triple:toy={site / 'triple.json'}", "--max-frame-mib", "4"]

    def start(*flags, **variables):
        return serving(tmp_path_factory.mktemp("data"), *usual, *flags, env=env | variables)

    return start


@pytest.fixture(scope="session")
async def server(start):
    async with start("--shared-memory", PREFIX) as server:
        yield server


@pytest.fixture(scope="session")
async def in_place(start):
    async with start("--shared-memory", PREFIX, "--shared-memory-access", "in-place") as server:
        yield server


@pytest.fixture(params=["copy", "in-place"])
def either(request, server, in_place):
    return server if request.param == "copy" else in_place


@pytest.fixture
def memory():
    """An object that the servers may use."""
    memory = SharedMemory(f"{PREFIX[1:]}{secrets.token_hex(8)}", create=True, size=1 << 16)
    yield memory
    memory.close()
    memory.unlink()
