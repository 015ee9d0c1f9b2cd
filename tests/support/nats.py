"""Real NATS servers on loopback."""

import os
import shutil
import socket
import subprocess
import time
import zlib
from contextlib import ExitStack, contextmanager

import httpx
import pytest

COMMAND = shutil.which("nats-server", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
STORES = ["sqlite", pytest.param("jetstream", marks=pytest.mark.cluster)]
PATIENCE_SECONDS = 300


def cluster_name(data_dir):
    """So that each folder has a cluster of its own on the same servers."""
    return f"test{zlib.crc32(bytes(data_dir)):x}"


class NatsServer:
    def __init__(self, folder, port, monitor_port, settings):
        self.name, self.port, self.url = folder.name, port, f"nats://127.0.0.1:{port}"
        self._folder, self._monitor = folder, f"http://127.0.0.1:{monitor_port}"
        folder.mkdir(parents=True)
        (folder / "conf").write_text(
            f'server_name: "{self.name}"\nlisten: "127.0.0.1:{port}"\nhttp: "127.0.0.1:{monitor_port}"\n'
            f'jetstream {{store_dir: "{folder}"}}\n{settings}\n'
        )
        self.start()

    def start(self):
        self.process = subprocess.Popen([COMMAND, "-c", self._folder / "conf", "-l", self._folder / "log"])

    def kill(self):
        self.process.kill()
        self.process.wait()

    def report(self, page):
        answer = httpx.get(f"{self._monitor}/{page}", timeout=PATIENCE_SECONDS, trust_env=False)
        return answer.raise_for_status().json()

    def wait_until_healthy(self):
        give_up = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return self.report("healthz")
            except httpx.HTTPError:
                assert self.process.poll() is None, (self._folder / "log").read_text()
                assert time.monotonic() < give_up, (self._folder / "log").read_text()
                time.sleep(0.05)

    def followers(self, stream):
        """None unless this server leads the stream."""
        for account in self.report("jsz?streams=true").get("account_details", []):
            for detail in account.get("stream_detail", []):
                if detail["name"] == stream and detail["cluster"].get("leader") == self.name:
                    return detail["cluster"]["replicas"]
        return None


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def nats_servers(folder, count=1, settings=""):
    """More than one make a JetStream cluster."""
    if not COMMAND:
        pytest.skip("needs nats-server")
    ports = free_ports(3 * count)
    routes = ", ".join(f'"nats://127.0.0.1:{port}"' for port in ports[2::3])
    with ExitStack() as stack:
        servers = []
        for number in range(count):
            port, monitor_port, route_port = ports[3 * number : 3 * number + 3]
            peers = f'cluster {{name: test, listen: "127.0.0.1:{route_port}", routes: [{routes}]}}' * (count > 1)
            servers.append(NatsServer(folder / f"nats{number}", port, monitor_port, f"{peers}\n{settings}"))
            stack.callback(servers[-1].kill)
        for server in servers:
            server.wait_until_healthy()
        yield servers
