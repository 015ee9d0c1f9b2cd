"""Requests that Triton's client would not make, and the rules that `/v2` shares with `/v1`."""

import gzip
import json
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.integration.harness import driftline, raw_request, request_bytes, until
from tests.kserve.calls import INFER, LENGTH, binary, error_of, header, tensor

TWO = np.float32([1, 2.5])


async def test_plain_json_gets_plain_json(server):
    response = await server.http.post(INFER, json=header(outputs=[{"name": "scaled.x"}]))
    assert response.headers["Content-Type"] == "application/json"
    assert response.json()["outputs"] == [{"name": "scaled.x", "datatype": "FP32", "shape": [2], "data": [2, 5]}]


async def test_a_raw_tensor_needs_no_json(server):
    response = await server.http.post("/v2/models/triple/infer", content=TWO.tobytes(), headers={LENGTH: "0"})
    assert response.content[int(response.headers[LENGTH]) :].startswith((3 * TWO).tobytes())


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "inputs: Field required"),
        (header(tensor(datatype="BYTES")), "has the datatype BYTES"),
        (header(tensor(shape=[1, 2])), "must be one-dimensional"),
        (header(tensor(shape=[-2])), "inputs.0.shape.0"),
        (header(tensor(shape=[3])), "has 8 bytes, but 3 of FP32 take 12"),
        (header(tensor(data=None)), "exactly one of"),
        (header(tensor(parameters={"binary_data_size": 8})), "exactly one of"),
        (header(tensor(data=None, parameters={"binary_data_size": 8})), "the body ends within values.x"),
        (header(tensor(data=[1, "2"])), "inputs.0.data.1"),
        (header(tensor(datatype="INT32")), "must be integers"),
        (header(tensor(datatype="UINT8", data=[1, 256])), "UINT8 cannot hold"),
        (header(tensor(data=[1, 1e39])), "FP32 cannot hold"),
        (header(tensor(data=[1, 10**400])), "FP32 cannot hold"),
        (header(tensor(), tensor()), "names values.x twice"),
        (header(tensor(name="x")), "columns named table.column"),
        (header(outputs=[{"name": "scaled.y"}]), "is no output of toy"),
        (header(outputs=[{"name": "scaled.x", "parameters": {"classification": 2}}]), "classification"),
        (header(parameters={"calibraton": "a"}), "'calibraton' is no parameter"),
        (header(parameters={"settings": {"factor": 2}}), "parameters.settings"),
    ],
)
async def test_a_wrong_request_is_told_why(server, body, cause):
    assert cause in error_of(await server.http.post(INFER, json=body))


@pytest.mark.parametrize(
    ("change", "headers", "status", "cause"),
    [
        (lambda body: body + b"x", {}, 400, "1 bytes more"),
        (lambda body: body, {LENGTH: "-1"}, 400, "number of bytes"),
        (lambda body: body, {LENGTH: "9999"}, 400, "but the body has only"),
        (lambda body: body, {LENGTH: str(1 << 30)}, 413, "as binary data"),
        (lambda body: b"[" * 9999, {LENGTH: "9999"}, 400, "Invalid JSON"),
        (lambda body: body, {"Content-Encoding": "br"}, 415, "gzip or deflate"),
        (lambda body: body, {"Content-Encoding": "gzip"}, 400, "not valid gzip"),
        (lambda body: gzip.compress(body)[:-4], {"Content-Encoding": "gzip"}, 400, "ends before"),
        (lambda body: zlib.compress(body) + b"x", {"Content-Encoding": "deflate"}, 400, "goes on after"),
        (lambda body: zlib.compress(bytes(20 << 20)), {"Content-Encoding": "deflate"}, 413, "larger than 4 MiB"),
    ],
)
async def test_a_wrong_body_is_told_why(server, change, headers, status, cause):
    right = binary(TWO)
    response = await server.http.post(INFER, content=change(right["content"]), headers=right["headers"] | headers)
    assert cause in error_of(response, status)


ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=2),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from([*tensor(), "parameters"]), ANY, max_size=2), st.sampled_from(["id", "x"]), ANY)
async def test_no_json_is_the_servers_fault(server, changes, key, value):
    response = await server.http.post(INFER, content=json.dumps(header(tensor(**changes), **{key: value})))
    assert response.status_code == 200 or error_of(response)


async def test_too_large_a_body_is_refused_unread(server):
    head = f"POST {INFER} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {1 << 33}\r\n\r\n"
    async with raw_request(server, head.encode()) as (reader, _):
        assert b" 413 " in await reader.readline()


async def test_a_client_that_leaves_frees_its_lane(server, tmp_path):
    request = {"json": header(settings={"gate": (gate := tmp_path / "gate")})}
    async with raw_request(server, request_bytes(server, INFER, request)):
        await until(gate.exists)
        await until(server.has_busy_lane)
    await until(server.has_idle_lanes)


async def test_other_calls_fail_in_the_protocols_form(server):
    assert "Not Found" in error_of(await server.http.post("/v2/repository/models/toy/load"), 404)
    assert "origins" in error_of(await server.http.post(INFER, json=header(), headers={"Origin": "http://a.test"}), 403)


async def test_token_and_limits_are_shared_and_shared_memory_is_off(start, memory):
    async with start("--max-requests", "1", "--shared-memory", "", DRIFTLINE_TOKEN="secret") as server:
        assert (await server.http.get("/v2/health/ready")).status_code == 200
        for method, path in (("POST", INFER), ("GET", "/v2"), ("POST", "/v2/systemsharedmemory/unregister")):
            assert "needs a token" in error_of(await server.http.request(method, path), 401)
        server.http.headers["Authorization"] = "Bearer secret"
        assert "system_shared_memory" not in (await server.http.get("/v2")).json()["extensions"]
        region = {"key": memory.name, "byte_size": 8}
        assert "is off" in error_of(await server.http.post("/v2/systemsharedmemory/region/a/register", json=region))
        assert (await server.http.post(INFER, json=header())).status_code == 200

        async def is_full():
            return (await server.http.get("/v1/status")).json()["requests_in_flight"] == 1

        async with raw_request(server, request_bytes(server, INFER, {"json": header()})[:-1]):
            await until(is_full)
            assert "in flight" in error_of(response := await server.http.post(INFER, json=header()), 429)
            assert response.headers["Retry-After"] == "1"


async def test_a_wrong_preset_stops_the_start(tmp_path):
    (settings := tmp_path / "settings.json").write_text("{}")
    finished = await driftline("serve", "--port", "0", "--data-dir", tmp_path, "--preset", f"mine={settings}")
    assert finished.returncode == 1
    assert f"--preset mine={settings}: detector: is required" in finished.stderr
