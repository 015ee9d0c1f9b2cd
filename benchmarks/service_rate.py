"""The rates of `/v1/run` and `/v2` with a trivial chain, beside bare FastAPI's `request.stream()`, round by round.

python -m benchmarks.service_rate

The rates mean something only on an idle machine. The CPU time of a request, over all server processes, is steadier.
"""

import argparse
import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tritonclient.http import InferenceServerClient, InferInput

from driftline.frames.npz import read_npz
from tests.integration.harness import Server, form, request_bytes, serving, toy_environment

INFER = "/v2/models/sum/infer"
JSON_BYTES = "Inference-Header-Content-Length"
CASES = {
    "64 MB, 1 in flight": (16_000_000, 1, 8),
    "4 KB, 1 in flight": (1000, 1, 1000),
    "4 KB, 16 in flight": (1000, 16, 100),
}
"""The values in a frame, the connections, and the requests on each in a round."""


def cpu_seconds(pids: list[int]) -> float:
    threads = [path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def answer(connection: socket.socket) -> bytes:
    data = b""
    while b"\r\n\r\n" not in data:
        data += connection.recv(1 << 16) or sys.exit("the server hung up")
    head, _, body = data.partition(b"\r\n\r\n")
    body += connection.recv(int(re.findall(rb"\ncontent-length: (\d+)", head)[0]) - len(body), socket.MSG_WAITALL)
    assert head.startswith(b"HTTP/1.1 200"), body
    return body


def one_round(port: int, pids: list[int], request: bytes, connections: int, repeats: int) -> tuple[float, float, bytes]:
    """Requests a second, CPU seconds a request, and the last answer."""
    links = [socket.create_connection(("127.0.0.1", port)) for _ in range(connections)]
    start, cpu = time.perf_counter(), cpu_seconds(pids)
    for link in links:
        link.sendall(request)
    for repeat in range(repeats):
        for link in links:
            body = answer(link)
            if repeat + 1 < repeats:
                link.sendall(request)
    count, elapsed = connections * repeats, time.perf_counter() - start
    for link in links:
        link.close()
    return count / elapsed, (cpu_seconds(pids) - cpu) / count, body


def tensor_request(server: Server, values: np.ndarray) -> bytes:
    """The bytes that Triton's client sends."""
    tensor = InferInput("values.x", values.shape, "FP32").set_data_from_numpy(values)
    body, json_bytes = InferenceServerClient.generate_request_body([tensor])
    return request_bytes(server, INFER, {"content": body, "headers": {JSON_BYTES: str(json_bytes)}})


def total_of_tensors(body: bytes) -> float:
    _, json_bytes = json.JSONDecoder().raw_decode(body.decode("latin-1"))
    return InferenceServerClient.parse_response_body(body, header_length=json_bytes).as_numpy("sums.x").sum()


async def compare(folder: Path, bare_port: int, bare_pid: int, rounds: int) -> None:
    env = toy_environment(folder)
    env["PYTHONPATH"] += f"{os.pathsep}{Path(__file__).parent}"
    async with serving(folder / "data", "--chain", "service_peers:CHAIN", env=env) as server:
        ours = server.http.base_url.port, [server.process.pid, (await server.device())["pid"]]
        print(f"{'':40}{'requests/s':>11}{'of bare':>9}{'CPU ms a request':>18}")
        for case, (length, *load) in CASES.items():
            values = np.ones(length, np.float32)
            plain = b"POST /sum HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % values.nbytes
            ways = {
                "bare FastAPI": (bare_port, [bare_pid], plain + values.tobytes()),
                "/v1/run": (*ours, request_bytes(server, "/v1/run", form({"values.x": values}, {}, chain="sum"))),
                INFER: (*ours, tensor_request(server, values)),
            }
            bare, npz, tensors = (one_round(*way, *load)[2] for way in ways.values())
            assert float(bare) == read_npz(npz)["sums.x"].sum() == total_of_tensors(tensors) == length
            figures = np.median([[one_round(*way, *load)[:2] for way in ways.values()] for _ in range(rounds)], axis=0)
            for name, (rate, cpu) in zip(ways, figures, strict=True):
                print(f"{case:20}{name:20}{rate:11.1f}{rate / figures[0, 0]:9.0%}{1e3 * cpu:18.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        command = [sys.executable, "-m", "uvicorn", "benchmarks.service_peers:bare", "--log-level", "error"]
        with subprocess.Popen([*command, "--fd", str(listener.fileno())], pass_fds=[listener.fileno()]) as bare:
            try:
                asyncio.run(compare(Path(folder), listener.getsockname()[1], bare.pid, rounds))
            finally:
                bare.terminate()


if __name__ == "__main__":
    main()
