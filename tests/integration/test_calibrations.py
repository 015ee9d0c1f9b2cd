import asyncio
import json

import numpy as np
import pytest

from tests.integration.harness import columns_of, npz, problem_of, toy_form, until, with_fields


async def put(server, name, gain):
    response = await server.http.put(f"/v1/calibrations/{name}", content=npz({"gain": gain}))
    assert response.status_code == 200, response.text
    return response.json()["version"]


def calibrated(reference, **settings):
    return with_fields(toy_form(factor=1, **settings), calibration=reference)


def gain_and_version(response):
    result = columns_of(response)
    return result["scaled.x"][1], json.loads(result["meta.json"].tobytes())["calibration"]["version"]


async def test_versions_are_listed_used_fetched_and_deleted(node):
    async def listed():
        versions = (await node.http.get("/v1/calibrations")).json()["calibrations"]
        return {entry["version"]: entry["current"] for entry in versions if entry["name"] == "run-7.a"}

    url = "/v1/calibrations/run-7.a"
    old, new = await put(node, "run-7.a", 3.0), await put(node, "run-7.a", 5.0)
    assert await listed() == {old: False, new: True}
    assert gain_and_version(await node.http.post("/v1/run", **calibrated("run-7.a"))) == (5, new)
    assert gain_and_version(await node.http.post("/v1/run", **calibrated(f"run-7.a@{old}"))) == (3, old)
    assert (await node.http.get(url)).headers["ETag"] == f'"{new}"'
    assert (await node.http.get(f"{url}@{old}")).content == npz({"gain": 3.0})

    assert await put(node, "run-7.a", 3.0) == old
    problem_of(await node.http.delete(f"{url}@{old}"), 409)
    assert (await node.http.delete(f"{url}@{new}")).status_code == 204
    assert await listed() == {old: True}
    assert (await node.http.delete(url)).status_code == 204
    for gone in (url, f"{url}@{old}"):
        problem_of(await node.http.get(gone), 404)
        problem_of(await node.http.delete(gone), 404)


async def test_a_job_keeps_its_version_through_replacement_deletion_and_a_crash(start_node, tmp_path):
    async with start_node(tmp_path / "data") as server:
        kept, version = await put(server, "kept", 7.0), await put(server, "gains", 3.0)
        job = await server.submit(calibrated("gains", gate=(gate := tmp_path / "gate")))
        await until(gate.exists)
        await put(server, "gains", 5.0)
        await server.http.delete("/v1/calibrations/gains")
        server.process.kill()
    gate.unlink()
    async with start_node(tmp_path / "data") as server:
        await until(gate.exists)
        gate.unlink()
        assert (await server.ended(job))["calibration"] == f"gains@{version}"
        assert gain_and_version(await server.http.get(f"{job}/result")) == (3, version)
        assert gain_and_version(await server.http.post("/v1/run", **calibrated("kept"))) == (7, kept)
    assert not list(server.data_dir.glob("frames/*.calibration.npz"))


async def test_every_job_sees_exactly_one_version_while_they_are_replaced(node):
    async def replace():
        for gain in range(2, 22):
            gains[await put(node, "busy", gain)] = gain

    async def work():
        for _ in range(10):
            seen.append(gain_and_version(await node.http.post("/v1/run", **calibrated("busy"))))
            record = await node.ended(job := await node.submit(calibrated("busy")))
            seen.append(gain_and_version(await node.http.get(f"{job}/result")))
            assert record["calibration"] == f"busy@{seen[-1][1]}"

    gains, seen = {await put(node, "busy", 1): 1}, []
    await asyncio.gather(replace(), work(), work())
    assert [gain for gain, _ in seen] == [gains[version] for _, version in seen]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a", b"", "the calibration is an empty file"),
        ("a", npz({"gain": np.nan}), "finite"),
        (".hidden", npz({"gain": 1}), "name: "),
        ("a@0123456789abcdef", npz({"gain": 1}), "name: "),
    ],
    ids=range(4),
)
async def test_a_bad_upload_is_refused(toy, name, content, cause):
    assert cause in problem_of(await toy.http.put(f"/v1/calibrations/{name}", content=content), 422)["detail"]


@pytest.mark.parametrize("path", ["/v1/run", "/v1/jobs"])
@pytest.mark.parametrize(
    ("reference", "cause"),
    [("absent", "there is no"), (f"odd@{'0' * 16}", "there is no"), ("../frames", "a name is"), ("odd", "only gain")],
)
async def test_a_job_with_an_unusable_calibration_is_refused(toy, path, reference, cause):
    await toy.http.put("/v1/calibrations/odd", content=npz({"loss": 1}))
    problem = problem_of(await toy.http.post(path, **calibrated(reference)), 422)
    assert (problem["field"], cause in problem["detail"]) == ("calibration", True)
