import asyncio
import json
import pickle
import time
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.integration.harness import VALUES, columns_of, form, npz, problem_of, toy_form

DOUBLED = [0, 2, 4, 6, 8]
SETTINGS_FILE = '{\r\n "factor": 2\r\n}\r\n'


async def test_the_result_has_its_settings_and_timing(toy):
    response = await toy.http.post("/v1/run", **toy_form())
    result = columns_of(response)
    assert result["scaled.x"].tolist() == DOUBLED
    assert json.loads(result["meta.json"].tobytes())["settings"]["factor"] == 2
    timing = dict(entry.split(";dur=") for entry in response.headers["Server-Timing"].split(", "))
    assert list(timing) == ["receive", "handover", "queue", "upload", "scale", "output", "total"]
    *parts, total = map(float, timing.values())
    assert sum(parts) == pytest.approx(total, abs=0.01)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_settings_may_be_a_file_that_follows_the_frame(toy, encoding):
    files = {"frame": npz(VALUES), "settings": SETTINGS_FILE.encode(encoding), "chain": (None, "toy")}
    assert columns_of(await toy.http.post("/v1/run", files=files))["scaled.x"].tolist() == DOUBLED


async def test_a_deflated_frame_of_big_endian_integers(toy):
    frame = npz({"values.x": np.arange(5, dtype=">i2")}, np.savez_compressed)
    assert columns_of(await toy.http.post("/v1/run", **toy_form(frame)))["scaled.x"].tolist() == DOUBLED


async def test_a_large_body_of_unstated_length(toy):
    values = np.arange(3_000_000, dtype=np.float32)
    request = toy.http.build_request("POST", "/v1/run", **toy_form({"values.x": values}))
    body = request.read()

    async def chunks():
        for start in range(0, len(body), 9973):
            yield body[start : start + 9973]

    headers = {"Content-Type": request.headers["Content-Type"]}
    result = columns_of(await toy.http.post("/v1/run", content=chunks(), headers=headers))
    np.testing.assert_array_equal(result["scaled.x"], 2 * values)


async def test_simultaneous_requests_get_their_own_results(toy):
    async def client(factor):
        for length in np.random.default_rng(factor).integers(0, 800_000, 4):
            values = np.arange(length, dtype=np.float32)
            response = await toy.http.post("/v1/run", **toy_form({"values.x": values}, factor=factor))
            np.testing.assert_array_equal(columns_of(response)["scaled.x"], factor * values)

    await asyncio.gather(*map(client, range(1, 9)))


FRAME = {"frame": npz(VALUES)}
REFUSED = {
    "must be a finite number": (422, toy_form({"values.x": [1, 2, np.nan]}), {"column": "values.x", "row": 2}),
    "values.x is missing": (422, toy_form({"values.y": [1]}), {"column": "values.x"}),
    "truncated": (422, toy_form(npz(VALUES)[:-40]), {}),
    "a pickle": (422, toy_form(pickle.dumps(VALUES)), {}),
    "an empty file": (422, toy_form(b""), {}),
    "not a known setting": (422, toy_form(speed=1), {"field": "speed"}),
    "is required": (422, form(VALUES, {}, chain="toy"), {"field": "factor"}),
    "use toy": (422, form(VALUES, {}, chain="its"), {"field": "chain"}),
    "Invalid JSON": (422, {"data": {"settings": "[" * 9999, "chain": "toy"}, "files": FRAME}, {}),
    "UTF-8": (422, {"files": FRAME | {"settings": b'{"\xe9"}'}}, {"field": "settings"}),
    "no part named settings": (422, {"files": FRAME}, {"field": "settings"}),
    "no part named frame": (422, {"files": {"settings": b"{}"}}, {"field": "frame"}),
    "no part of this form": (422, form(VALUES, {}, setings="{}"), {"field": "setings"}),
    "less than or equal to 2": (422, form(VALUES, {}, priority="3"), {"field": "priority"}),
    "timeout: ": (422, form(VALUES, {}, timeout="nan"), {"field": "timeout"}),
    "two parts named frame": (422, {"files": [*FRAME.items()] * 2}, {"field": "frame"}),
    "longer than": (413, {"files": FRAME | {"settings": b" " * (2 << 20)}}, {"field": "settings"}),
    "send multipart/form-data": (415, {"json": {}}, {"field": "Content-Type"}),
    "closing boundary": (400, {"content": "--b", "headers": {"Content-Type": "multipart/form-data; boundary=b"}}, {}),
}


@pytest.mark.parametrize("path", ["/v1/run", "/v1/jobs"])
@pytest.mark.parametrize("cause", REFUSED)
async def test_a_refusal_names_its_cause(toy, path, cause):
    status, request, place = REFUSED[cause]
    problem = problem_of(await toy.http.post(path, **request), status)
    assert cause in problem["detail"]
    assert problem.items() >= place.items()


async def test_a_failing_step_leaves_the_worker_alive(toy):
    worker = (await toy.device())["pid"]
    assert "ZeroDivisionError" in problem_of(await toy.http.post("/v1/run", **toy_form(fault="raise")), 500)["detail"]
    assert columns_of(await toy.http.post("/v1/run", **toy_form()))["scaled.x"].tolist() == DOUBLED
    assert (await toy.device())["pid"] == worker


async def test_the_service_describes_itself(toy):
    assert toy.http.base_url.host == "127.0.0.1"
    (chain,) = (await toy.http.get("/v1/chains")).json()["chains"]
    assert [step["name"] for step in chain["steps"]] == ["scale"]
    assert chain["settings"]["required"] == ["factor"]
    assert (await toy.device()).items() >= {"device": "cpu", "ready": True, "threads": 2, "lanes": 2}.items()
    assert (await toy.http.get("/health/live")).is_success
    assert "/v1/run" in (await toy.http.get("/openapi.json")).json()["paths"]


async def test_metrics_agree_with_the_answer_and_with_an_outside_clock(toy):
    async def scrape():
        families = text_string_to_metric_families((await toy.http.get("/metrics")).text)
        return {(sample.name, *sample.labels.values()): sample.value for kind in families for sample in kind.samples}

    before, start = await scrape(), time.perf_counter()
    response = await toy.http.post("/v1/run", **toy_form(pause=0.1))
    elapsed = time.perf_counter() - start
    await toy.http.get("/v1/nothing")
    after = await scrape()

    def growth(name, *labels):
        return after[f"driftline_{name}", *labels] - before.get((f"driftline_{name}", *labels), 0)

    in_steps = sum(growth("step_seconds_total", "toy", step) for step in ("upload", "scale", "output"))
    assert 0.09 < in_steps <= growth("frame_seconds_sum", "toy") < elapsed
    assert (growth("frame_bytes_total"), growth("result_bytes_total")) == (len(npz(VALUES)), len(response.content))
    assert growth("problems_total", "404") == after["driftline_device_ready", "0"] == 1


async def test_wrong_paths_and_methods_are_problems_too(toy):
    problem_of(await toy.http.get("/v1/nothing"), 404)
    problem_of(response := await toy.http.get("/v1/run"), 405)
    assert response.headers["Allow"] == "POST"


async def test_requests_leave_no_descriptors_behind(toy):
    def descriptors(pid):
        return len(list(Path(f"/proc/{pid}/fd").iterdir()))

    await toy.http.post("/v1/run", **toy_form())
    processes = toy.process.pid, (await toy.device())["pid"]
    before = sum(map(descriptors, processes))
    for request in [toy_form(), toy_form(b"damaged")] * 20:
        await toy.http.post("/v1/run", **request)
    assert sum(map(descriptors, processes)) <= before
