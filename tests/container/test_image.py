"""The CPU image, built from the real Dockerfile, serves tracks."""

import asyncio
import json
import os
import shutil
import signal
from contextlib import asynccontextmanager
from subprocess import PIPE, run

import httpx
import pytest

from tests.container.buildah import Buildah, is_possible, output_of
from tests.integration.harness import PATIENCE_SECONDS, Server, columns_of, driftline, until

pytestmark = [pytest.mark.container, pytest.mark.skipif(not is_possible(), reason="needs root, buildah, debootstrap")]

TOKEN = "for-this-test"
CACHE = "/var/cache/driftline"


class Container:
    def __init__(self, buildah, image):
        self._buildah, self._name = buildah, buildah("from", "--pull-never", image)
        self.config = json.loads(buildah("inspect", "--type=image", image))["Docker"]["config"]

    def __call__(self, *command):
        return output_of(*self._buildah.inside(self._name, *command))

    def is_healthy(self, port):
        kind, *check = self.config["Healthcheck"]["Test"]
        assert kind == "CMD"
        return run(self._buildah.inside(self._name, *check, DRIFTLINE_PORT=port)).returncode == 0

    @asynccontextmanager
    async def serving(self):
        """The image's own command, but on loopback, since the container has no network of its own."""
        command = ["sh", "-c", 'echo $$; exec "$@"', "sh", *self.config["Entrypoint"], *self.config["Cmd"]]
        variables = {"DRIFTLINE_HOST": "127.0.0.1", "DRIFTLINE_PORT": 0, "DRIFTLINE_TOKEN": TOKEN}
        line = self._buildah.inside(self._name, *command, **variables)
        process = await asyncio.create_subprocess_exec(*line, stdout=PIPE)
        pid = int(await process.stdout.readline())
        try:
            url = (await process.stdout.readline()).decode().split()[-1]
            options = {"headers": {"Authorization": f"Bearer {TOKEN}"}, "timeout": PATIENCE_SECONDS, "trust_env": False}
            async with httpx.AsyncClient(base_url=url, **options) as http:
                await until((server := Server(process, http, data_dir=None)).is_ready)
                yield server
        finally:
            os.kill(pid, signal.SIGTERM)
            await process.communicate()
        assert process.returncode == 0


@pytest.fixture(scope="module")
def container(tmp_path_factory):
    buildah = Buildah(folder := tmp_path_factory.mktemp("image"))
    try:
        yield Container(buildah, buildah.build("cpu", buildah.debian()))
    finally:
        shutil.rmtree(folder)  # Gigabytes.


@pytest.fixture(scope="module")
async def event(tmp_path_factory):
    folder = tmp_path_factory.mktemp("event")
    assert (await driftline("simulate", folder, "--collision", "pp")).returncode == 0
    return {"frame": (folder / "frame.npz").read_bytes(), "settings": (folder / "settings.json").read_bytes()}


def test_it_does_not_run_as_root_and_cannot_change_its_own_code(container):
    assert container("id", "-u") == "10001"
    assert container("stat", "--format=%u %a", "/data") == "10001 700"
    assert container("find", "/opt", "-writable") == ""


def test_only_the_sources_reach_it(container):
    sources = ["README.md", "constraints.txt", "docker", "pipeline", "pyproject.toml", "service"]
    assert sorted(container("ls", "-A", "/opt/source").split()) == sources
    assert container("find", "/etc", "/run", "-maxdepth", "2", "-name", "pip[.-]c*", "-size", "+0") == ""


async def test_it_gives_tracks_with_no_compile_and_keeps_jobs_in_its_volume(container, event):
    compiled = container("ls", "--full-time", CACHE)
    async with container.serving() as server:
        assert container.is_healthy(port := server.http.base_url.port)
        job = await server.submit({"files": event})
        assert (await server.ended(job))["state"] == "done"
    assert not container.is_healthy(port)
    async with container.serving() as server:
        assert len(columns_of(await server.http.get(f"{job}/result"))["tracks.pt"]) > 0
    assert container("ls", "--full-time", CACHE) == compiled
    assert list(container.config["Volumes"]) == ["/data"]
    assert container("ls", "/data/results").startswith(job.rpartition("/")[2])


async def test_it_compiles_what_its_cache_lacks_as_on_another_processor(container, event):
    compiled = container("ls", CACHE).split()
    container("rm", f"{CACHE}/{compiled[0]}")
    async with container.serving() as server:
        assert len(columns_of(await server.http.post("/v1/run", files=event))["tracks.pt"]) > 0
    assert container("ls", CACHE).split() == compiled
