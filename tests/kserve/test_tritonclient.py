"""Triton's own client, unchanged, against a real server."""

import asyncio
import json
import re
import secrets
import subprocess
import sys
from time import perf_counter_ns

import numpy as np
import pytest
import tritonclient.http as triton
import tritonclient.http.aio as aio
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, shared_memory

from tests.integration.harness import columns_of, driftline, npz, serving
from tests.kserve.calls import PREFIX, address

DOUBLE = {"settings": '{"factor": 2}'}
X = np.arange(1000, dtype=np.float32)


class Awaitable:
    """The blocking client with the calls of the asyncio one, so that each test runs with both."""

    def __init__(self, url):
        self._client = triton.InferenceServerClient(url)

    def __getattr__(self, name):
        async def call(*arguments, **options):
            return getattr(self._client, name)(*arguments, **options)

        return call


@pytest.fixture(params=[Awaitable, aio.InferenceServerClient], ids=["sync", "asyncio"])
async def connect(request):
    clients = []
    yield lambda server: clients.append(request.param(address(server))) or clients[-1]
    for client in clients:
        await client.close()


@pytest.fixture
async def client(connect, server):
    return connect(server)


def given(values, binary=True):
    tensor = triton.InferInput("values.x", values.shape, np_to_triton_dtype(values.dtype))
    return [tensor.set_data_from_numpy(values, binary)]


async def test_health_and_metadata(client):
    assert await client.is_server_live()
    assert await client.is_server_ready()
    assert await client.is_model_ready("toy", "1")
    assert not await client.is_model_ready("toy", "2")
    assert not await client.is_model_ready("none")
    assert "system_shared_memory" in (await client.get_server_metadata())["extensions"]
    model = await client.get_model_metadata("toy")
    assert model["inputs"] == [{"name": "values.x", "datatype": "FP32", "shape": [-1]}]
    assert [output["name"] for output in model["outputs"]] == ["scaled.x", "meta.json"]
    config = await client.get_model_config("triple")
    assert config["input"] == [{"name": "values.x", "data_type": "TYPE_FP32", "dims": [-1], "optional": False}]
    assert json.loads(config["parameters"]["settings"]["string_value"]) == {"factor": 3}
    index = await client.get_model_repository_index()
    assert index == [{"name": name, "version": "1", "state": "READY"} for name in ("toy", "triple")]


@pytest.mark.parametrize("rows", [0, 1, 40_000])
@pytest.mark.parametrize(("binary_in", "binary_out"), [(True, True), (True, False), (False, True), (False, False)])
async def test_binary_and_json_tensors(client, rows, binary_in, binary_out):
    values = np.random.default_rng(rows).normal(size=rows).astype(np.float32)
    outputs = [triton.InferRequestedOutput("meta.json"), triton.InferRequestedOutput("scaled.x", binary_out)]
    reply = await client.infer("toy", given(values, binary_in), outputs=outputs, request_id='a"b', parameters=DOUBLE)
    scaled = reply.get_output("scaled.x")
    assert (scaled["datatype"], scaled["shape"]) == ("FP32", [rows])
    # The client makes a float64 array of an empty binary tensor, whatever type the server states.
    np.testing.assert_array_equal(reply.as_numpy("scaled.x"), 2 * values, strict=rows > 0 or not binary_out)
    assert json.loads(reply.as_numpy("meta.json").tobytes())["settings"]["factor"] == 2
    assert reply.get_response()["id"] == 'a"b'


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f8"])
async def test_a_preset_takes_any_numeric_type(client, dtype):
    reply = await client.infer("triple", given(np.arange(5, dtype=dtype)), "1", priority=1, timeout=10**9)
    assert reply.as_numpy("scaled.x").tolist() == [0, 3, 6, 9, 12]


@pytest.mark.parametrize("coding", ["gzip", "deflate"])
async def test_compression(client, coding):
    values = np.random.default_rng(1).random(900_000, np.float32) * (np.arange(900_000) < 20_000)
    options = {"request_compression_algorithm": coding, "response_compression_algorithm": coding}
    reply = await client.infer("toy", given(values), parameters=DOUBLE, **options)
    np.testing.assert_array_equal(reply.as_numpy("scaled.x"), 2 * values)


async def test_errors_name_their_cause(client):
    with pytest.raises(InferenceServerException, match=r"\[400\] values.x is nan in row 1"):
        await client.infer("toy", given(np.float32([0, np.nan])), parameters=DOUBLE)
    with pytest.raises(InferenceServerException, match=r"\[400\] factor: is required"):
        await client.infer("toy", given(X))
    with pytest.raises(InferenceServerException, match=r"\[400\] the settings of triple are fixed"):
        await client.infer("triple", given(X), parameters=DOUBLE)
    with pytest.raises(InferenceServerException, match=r"\[404\] there is no model 'none'"):
        await client.infer("none", given(X))
    with pytest.raises(InferenceServerException, match=r"\[408\] the timeout of 0.01 s"):
        await client.infer("toy", given(X), timeout=10_000, parameters={"settings": '{"factor": 2, "pause": 600}'})


async def test_statistics_and_timing_agree_with_an_outside_clock(client):
    async def statistics():
        return (await client.get_inference_statistics("toy"))["model_stats"][0]["inference_stats"]

    before, start = await statistics(), perf_counter_ns()
    reply = await client.infer("toy", given(X), parameters={"settings": '{"factor": 2, "pause": 0.05}'})
    elapsed = perf_counter_ns() - start
    with pytest.raises(InferenceServerException):
        await client.infer("toy", given(X))
    after = await statistics()
    count, ns = ({name: after[name][unit] - before[name][unit] for name in after} for unit in ("count", "ns"))
    assert (count["success"], count["fail"], count["compute_infer"]) == (1, 1, 1)
    parts = sum(ns[name] for name in ("queue", "compute_input", "compute_infer", "compute_output"))
    assert 45e6 < ns["compute_infer"] < parts < ns["success"] < elapsed
    times = reply.get_response()["parameters"]
    assert times.pop("total_ms") == pytest.approx(sum(times.values()))
    assert times["step_ms.scale"] == pytest.approx(ns["compute_infer"] / 1e6)
    assert [model["name"] for model in (await client.get_inference_statistics())["model_stats"]] == ["toy", "triple"]


async def test_shared_memory_in_and_out(connect, either):
    client, key = connect(either), PREFIX + secrets.token_hex(8)
    handle = shared_memory.create_shared_memory_region("both", key, 20_000)
    try:
        await client.unregister_system_shared_memory()
        await client.unregister_cuda_shared_memory()
        await client.register_system_shared_memory("both", key, 15_000, offset=5000)
        status = [{"name": "both", "key": key, "offset": 5000, "byte_size": 15_000}]
        assert await client.get_system_shared_memory_status() == status
        assert await client.get_system_shared_memory_status("both") == status
        for offset in (4004, 4001):
            shared_memory.set_shared_memory_region(handle, [X + offset], 5004)
            tensor = triton.InferInput("values.x", X.shape, "FP32").set_shared_memory("both", X.nbytes, 4)
            (output := triton.InferRequestedOutput("scaled.x")).set_shared_memory("both", 8000, offset + 4)
            reply = await client.infer("toy", [tensor], outputs=[output], parameters=DOUBLE)
            assert reply.get_output("scaled.x") == {"name": "scaled.x", "datatype": "FP32", "shape": [1000]}
            scaled = shared_memory.get_contents_as_numpy(handle, np.float32, [1000], 5004 + offset).copy()
            np.testing.assert_array_equal(scaled, 2 * (X + offset))
        await client.unregister_system_shared_memory("both")
        assert await client.get_system_shared_memory_status() == []
    finally:
        shared_memory.destroy_shared_memory_region(handle)


async def test_requests_in_flight_keep_their_own_answers(server):
    async with aio.InferenceServerClient(address(server)) as client:
        replies = await asyncio.gather(*(client.infer("triple", given(X[:rows])) for rows in range(40)))
    assert [reply.as_numpy("scaled.x").tolist() for reply in replies] == [(3 * X[:n]).tolist() for n in range(40)]
    with triton.InferenceServerClient(address(server), concurrency=4) as client:
        calls = [client.async_infer("triple", given(X[:rows])) for rows in range(4)]
        assert [len(call.get_result().as_numpy("scaled.x")) for call in calls] == [0, 1, 2, 3]


async def test_calibrations_are_those_of_v1(client, server):
    assert (await server.http.put("/v1/calibrations/high", content=npz({"gain": np.float32(10)}))).is_success
    reply = await client.infer("triple", given(X), parameters={"calibration": "high"})
    np.testing.assert_array_equal(reply.as_numpy("scaled.x"), 30 * X)


async def test_the_manuals_examples_give_the_tracks_of_v1(tmp_path, pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "triton.md").read_text()
    assert (await driftline("simulate", tmp_path / "event", "--collision", "pp")).returncode == 0
    flags = re.search(r"^driftline serve (.*)", page, re.M)[1].split()
    async with serving(tmp_path / "data", *flags, cwd=tmp_path) as server:
        program = "".join(re.findall(r"```python\n(.*?)```", page, re.S)).replace("127.0.0.1:8000", address(server))
        program += (
            "np.savez('all.npz', **{o['name']: reply.as_numpy(o['name']) for o in reply.get_response()['outputs']})"
        )
        command = [sys.executable, "-c", program]
        printed = await asyncio.to_thread(subprocess.check_output, command, cwd=tmp_path, text=True)
        files = {part: next(tmp_path.glob(f"event/{part}.*")).read_bytes() for part in ("frame", "settings")}
        expected = columns_of(await server.http.post("/v1/run", files=files))
    assert len(pt := expected["tracks.pt"]) > 0
    assert printed.splitlines() == [f"{len(pt)} tracks", f"highest pt {pt.max():.2f} GeV/c"]
    with np.load(tmp_path / "all.npz") as columns:
        np.testing.assert_equal(dict(columns), expected)
