"""When the client tries again, against a server that is a script."""

from types import SimpleNamespace

import httpx
import pytest

from driftline_service.client import session
from driftline_service.problems import WORKER_LOST, Problem, ServiceError


def refusal(status, after=None, **fields):
    body = Problem.of(status, "no").model_dump() | fields
    return httpx.Response(status, json=body, headers={"Retry-After": str(after)} if after else {})


@pytest.fixture
def pauses(monkeypatch):
    async def sleep(seconds):
        pauses.append(seconds)

    pauses = []
    monkeypatch.setattr(session, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(session, "time", SimpleNamespace(monotonic=lambda: 1 + sum(pauses)))
    return pauses


async def status_after(*answers, patience=60):
    script, own = iter(answers), session.Session("http://127.0.0.1", "", patience, True)
    await own.http.aclose()
    own.http = httpx.AsyncClient(base_url=own.url, transport=httpx.MockTransport(lambda _: next(script)))
    try:
        return (await own.request("GET", "/")).status_code
    except ServiceError as error:
        return error.problem.status


async def test_retry_after_is_obeyed(pauses):
    assert await status_after(refusal(429, 7), httpx.Response(502, text="<html>"), httpx.Response(200)) == 200
    assert 7 <= pauses[0] <= 8.75
    assert pauses[1] < 1


async def test_patience_ends(pauses):
    assert await status_after(*[refusal(503, 4)] * 99, patience=11) == 503
    assert len(pauses) == 2


@pytest.mark.parametrize("status", [400, 401, 404, 413, 500, 504])
async def test_what_would_fail_again_is_not_repeated(pauses, status):
    assert (await status_after(refusal(status)), pauses) == (status, [])


async def test_a_frame_that_may_end_workers_is_sent_only_twice(pauses):
    assert await status_after(refusal(503, type=WORKER_LOST), refusal(503), refusal(503, type=WORKER_LOST)) == 503
    assert len(pauses) == 2
