"""Jobs' progress as server-sent events. An event carries the job as it is now, so quick changes may come as one."""

import json
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.sse import EventSourceResponse, format_sse_event

from driftline_service.api.state import service_of
from driftline_service.jobs.job import Job
from driftline_service.jobs.ledger import LOOK_AGAIN_SECONDS, Ledger

_PING = format_sse_event(comment="ping")
_OPENAPI: dict[int | str, dict[str, Any]] = {
    200: {"description": "`job` and `deleted` events", "content": {EventSourceResponse.media_type: {}}}
}

router = APIRouter(tags=["jobs"], default_response_class=Response, responses=_OPENAPI)


@router.get("/v1/events")
async def follow_jobs(request: Request) -> Response:
    """Every job that changes from now on. List the jobs after the first event, `ready`, and none is missed."""
    return _response(_all_jobs(service_of(request).jobs))


@router.get("/v1/jobs/{job_id}/events")
async def follow_job(request: Request, job_id: str) -> Response:
    """The job now, and after each change. The stream ends with the job."""
    jobs = service_of(request).jobs
    await jobs.require(job_id)
    return _response(_one_job(jobs, job_id))


def _response(events: AsyncIterator[bytes]) -> Response:
    return EventSourceResponse(events, headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})


def _event(job_id: str, job: Job | None) -> bytes:
    if job is None:
        return format_sse_event(event="deleted", data_str=json.dumps({"id": job_id}))
    return format_sse_event(event="job", data_str=job.model_dump_json())


async def _all_jobs(jobs: Ledger) -> AsyncIterator[bytes]:
    with jobs.news.subscribe() as subscription:
        yield format_sse_event(event="ready", data_str="{}", retry=1000)
        while subscription.is_open:
            if not (changed := await subscription.take(LOOK_AGAIN_SECONDS)):
                yield _PING
            for job_id in changed:
                record = await jobs.store.read(job_id)
                yield _event(job_id, jobs.shown(record.job) if record else None)


async def _one_job(jobs: Ledger, job_id: str) -> AsyncIterator[bytes]:
    last = None
    async with aclosing(jobs.follow(job_id)) as changes:
        async for job in changes:
            event = _event(job_id, job)
            yield _PING if event == last else event
            last = event
