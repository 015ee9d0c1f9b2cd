import json
import ssl
import subprocess

import httpx
import pytest

from tests.integration.harness import events_of, problem_of, serving, toy_form, until

TOKEN = {"Authorization": "Bearer open-sesame"}


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example:8000", "Origin": "http://rebound.example:8000", "Sec-Fetch-Site": "same-origin"},
        {"Host": "localhost.rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
    ],
)
async def test_pages_of_other_origins_can_neither_write_nor_read(toy, headers):
    problem_of(await toy.http.post("/v1/run", **toy_form(), headers=headers), 403)
    problem_of(await toy.http.get("/v1/jobs", headers=headers), 403)


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:80", "tpc.localhost:80", "127.0.0.1:80", "[::1]:80"])
async def test_the_servers_own_page_may_call_it(toy, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert (await toy.http.post("/v1/run", **toy_form(), headers=headers)).is_success


@pytest.fixture(scope="module")
async def locked(toy_env, tmp_path_factory):
    """A client of a server that has TLS and a token, and logs JSON."""
    folder = tmp_path_factory.mktemp("locked")
    certificate, key = folder / "cert.pem", folder / "key.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)  # noqa: ASYNC221
    flags = "--tls-cert", certificate, "--tls-key", key, "--log-format", "json"
    env, trust = toy_env | {"DRIFTLINE_TOKEN": "open-sesame"}, ssl.create_default_context(cafile=certificate)
    with (folder / "log").open("w") as log:
        async with serving(folder / "data", *flags, env=env, ready=False, stderr=log) as server:
            url = server.http.base_url
            async with httpx.AsyncClient(base_url=url, verify=trust, timeout=None, trust_env=False) as server.http:
                await until(server.is_ready)
                yield server


async def test_every_call_that_holds_data_needs_the_token(locked):
    assert locked.http.base_url.scheme == "https"
    document = (await locked.http.get("/openapi.json")).json()
    assert document["security"] == [{"token": []}]
    calls = [(method, path) for path, methods in document["paths"].items() for method in methods]
    for method, path in calls:
        for headers in ({}, {"Authorization": "Bearer open"}, {"Authorization": b"Bearer \xff"}):
            response = await locked.http.request(method, path, headers=headers)
            assert response.status_code == (200 if "/health/" in path else 401), path
    assert (await locked.http.get("/metrics")).headers["WWW-Authenticate"] == "Bearer"
    assert (await locked.http.post("/v1/run", **toy_form(), headers=TOKEN | {"Host": "tpc.example"})).is_success


async def test_a_session_cookie_allows_events_and_downloads_but_no_change(locked):
    job = await locked.submit(toy_form() | {"headers": TOKEN})
    cookie = (await locked.http.post("/v1/session", headers=TOKEN)).headers["Set-Cookie"]
    try:
        assert {"HttpOnly", "SameSite=strict", "Secure"} <= set(cookie.split("; "))
        assert "open-sesame" not in cookie
        async with locked.http.stream("GET", f"{job}/events") as response:
            assert [record["state"] async for _, record in events_of(response)][-1] == "done"
        assert (await locked.http.get(f"{job}/result")).is_success
        problem_of(await locked.http.delete(job), 401)
    finally:
        locked.http.cookies.clear()


async def test_the_log_is_json_with_the_jobs_id_and_without_the_token(locked):
    job = await locked.submit(toy_form(fault="raise") | {"headers": TOKEN})
    await locked.http.get(job, params={"wait": 600}, headers=TOKEN)
    log = (locked.data_dir.parent / "log").read_text()
    events = [json.loads(line) for line in log.splitlines() if job.rpartition("/")[2] in line]
    assert {event["job"] for event in events} == {job.rpartition("/")[2]}
    assert [event["level"] for event in events] == ["INFO", "INFO", "ERROR", "ERROR"]
    assert "ZeroDivisionError" in events[2]["traceback"]
    assert "open-sesame" not in log
