"""The routes behind the dashboard."""

import re

import numpy as np
import pytest

from driftline.tpc.simulation import simulate
from tests.integration.harness import columns_of, form, npz, problem_of, serving, toy_form


@pytest.fixture(scope="module")
async def server(tmp_path_factory):
    async with serving(tmp_path_factory.mktemp("display"), "--max-memory-mib", "96") as server:
        yield server


async def done(server, request):
    job = await server.submit(request)
    assert (await server.ended(job))["state"] == "done"
    return job


async def json_of(server, path, **query):
    response = await server.http.get(path, params=query)
    assert response.status_code == 200, response.text
    return response.json()


async def test_a_simulated_job_can_be_looked_at(server):
    posted = await server.http.post("/v1/simulations", params={"seed": 5, "bz": -0.5})
    assert (posted.status_code, posted.json()["label"]) == (202, "Simulated pp collision, seed 5")
    await server.ended(job := posted.headers["Location"])
    frame, result = [columns_of(await server.http.get(f"{job}/{name}")) for name in ("frame", "result")]
    assert np.array_equal(frame["clusters.pad"], simulate(seed=5, bz=-0.5).frame["clusters.pad"])

    shown = await json_of(server, f"{job}/display", max_tracks=3)
    assert shown["notes"] == [f"Thinned at random to 3 of {len(result['tracks.pt'])} tracks."]
    picked = await json_of(server, f"{job}/tracks/2")
    assert picked["parameters"]["pt"] == result["tracks.pt"][2]
    assert picked["hits"]["cluster"] == result["hits.cluster"][result["hits.track"] == 2].tolist()
    assert (await json_of(server, f"{job}/spectra"))["n_tracks"] > 5
    assert (await json_of(server, "/v1/status"))["frame_memory_bytes"] == 0

    assert "no track 999" in problem_of(await server.http.get(f"{job}/tracks/999"), 404)["detail"]
    for query in ({"max_tracks": 10**6}, {"min_pt": "nan"}, {"event": 1}, {"colour": "red"}):
        assert problem_of(await server.http.get(f"{job}/display", params=query), 422)["field"] in query


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ({"collision": "pbpb"}, 413, "--max-memory-mib"),
        ({"collision": "pbpb", "events": 5000}, 422, "too many particles"),
        ({"collisions": 2}, 422, "needs time_bins"),
        ({"bz": 99}, 422, "bz"),
    ],
)
async def test_a_simulation_that_cannot_be_had_is_refused(server, query, status, cause):
    assert cause in problem_of(await server.http.post("/v1/simulations", params=query), status)["detail"]
    assert (await json_of(server, "/v1/status"))["frame_memory_bytes"] == 0


async def test_a_filtered_text_file_shows_the_rows_that_were_used(server):
    event = simulate(table="points")
    points = np.transpose([event.frame[f"points.{axis}"] for axis in "xyz"])
    lines = [f"{kind},{10 * x},{10 * y},{10 * z * kind}" for x, y, z in points for kind in (0, 1)]
    settings = event.settings | {"file": {"where": {"kind": 1}, "length_unit": "mm"}}
    job = await done(server, form("\n".join(["kind,x,y,z", *lines]).encode(), settings))
    assert (await json_of(server, f"{job}/display"))["n_clusters"] == len(points)
    hits = (await json_of(server, f"{job}/tracks/0"))["hits"]
    assert np.allclose(hits["z"], points[np.array(hits["cluster"]) // 2, 2], atol=0.001)


async def test_the_jobs_calibration_and_frame_are_used_while_they_exist(server):
    event = simulate(imperfections={"time_offset": 20})
    await server.http.put("/v1/calibrations/late", content=npz(event.calibration))
    job = await done(server, form(npz(event.frame, np.savez_compressed), event.settings, calibration="late"))
    picked = await json_of(server, f"{job}/tracks/0")
    assert picked["hits"]["z"][0] == pytest.approx(picked["parameters"]["z"], abs=1)
    await server.http.delete("/v1/calibrations/late")
    assert "calibration" in (await json_of(server, f"{job}/display"))["notes"][0]
    (frame,) = server.data_dir.glob(f"frames/{job.rpartition('/')[2]}.*")
    frame.unlink()
    shown = await json_of(server, f"{job}/display")
    assert (shown["n_clusters"], shown["notes"][0][:11]) == (0, "No clusters")
    assert shown["tracks"]["row"]


async def test_a_job_with_nothing_to_show_says_why(toy):
    job = await done(toy, toy_form())
    assert "tpc chain" in problem_of(await toy.http.get(f"{job}/display"), 422)["detail"]
    await toy.http.delete(job)
    problem_of(await toy.http.get(f"{job}/spectra"), 404)


async def test_the_pages_load_only_what_the_server_has(toy):
    for page in ("/", "/docs"):
        response = await toy.http.get(page)
        assert "default-src 'self'" in response.headers["Content-Security-Policy"]
        assert (await toy.http.get(page, headers={"If-None-Match": response.headers["ETag"]})).status_code == 304
        for address in re.findall(r'(?:src|href)="([^"#]+)"', response.text):
            assert (await toy.http.get(f"/{address}")).status_code == 200
    problem_of(await toy.http.get("/static/%2e%2e/config.py"), 404)
