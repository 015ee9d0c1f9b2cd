"""A server of one's own, for a test or a demonstration."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from driftline.errors import DriftlineError

# The other variables describe a real server: its token, certificate or store must not become this one's.
_INHERITED = {"DRIFTLINE_CACHE_DIR", "DRIFTLINE_CHAINS", "DRIFTLINE_DEVICE", "DRIFTLINE_THREADS"}


@contextmanager
def local_server(*flags: str) -> Iterator[str]:
    """The URL of `driftline serve`, once it is ready, on a free loopback port and with a folder that is thrown away."""
    env = {name: value for name, value in os.environ.items() if name in _INHERITED or not name.startswith("DRIFTLINE_")}
    with tempfile.TemporaryDirectory(prefix="driftline-") as folder:
        command = [sys.executable, "-P", "-m", "driftline_service", "serve", "--port", "0", "--data-dir", folder]
        with subprocess.Popen([*command, "--drain-timeout", "1", *flags], stdout=subprocess.PIPE, env=env) as server:
            assert server.stdout
            try:
                url = server.stdout.readline().decode().rpartition(" ")[2].strip()
                _wait_until_ready(url)
                yield url
            finally:
                server.terminate()


def _wait_until_ready(url: str) -> None:
    try:
        with httpx.Client(timeout=None, trust_env=False) as http:
            while not http.get(f"{url}/health/ready").is_success:
                time.sleep(0.1)
    except httpx.TransportError:
        raise DriftlineError("the server stopped before it was ready; it gives the cause on stderr") from None
