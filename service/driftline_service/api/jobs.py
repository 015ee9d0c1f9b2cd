"""`/v1/jobs`."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import BaseModel

from driftline import Timing
from driftline_service.api.form import FormReader
from driftline_service.api.openapi import FORM_BODY
from driftline_service.api.protocol import ON_CLOSE
from driftline_service.api.results import NPZ_OPENAPI, stored_file
from driftline_service.api.state import service_of
from driftline_service.jobs import transitions
from driftline_service.jobs.job import Job, State
from driftline_service.problems import ServiceError, refusal
from driftline_service.tasks import interruptible

MAX_WAIT_SECONDS = 3600

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])


class JobList(BaseModel):
    """`next` is the `before` of the next page, or null on the last."""

    jobs: list[Job]
    next: str | None


@router.post("", status_code=202, openapi_extra=FORM_BODY)
async def submit_job(
    request: Request,
    response: Response,
    key: Annotated[str | None, Header(alias="Idempotency-Key", min_length=1, max_length=255)] = None,
) -> Job:
    """Check a frame and its settings, and answer once the job is safely stored. A repeated key gives the first job."""
    service, reader = service_of(request), FormReader(request)
    await service.intake.require_room(reader.declared_bytes, key)
    with service.admit(reader.declared_bytes) as buffer:
        submission, calibration, terms = await reader.read(buffer)
        job = await service.intake.submit(submission, terms, calibration, key)
    response.headers["Location"] = f"{router.prefix}/{job.id}"
    return job


@router.get("")
async def list_jobs(
    request: Request,
    state: State | None = None,
    before: Annotated[str | None, Query(pattern=r"^[0-9]{20}-[0-9a-f]{32}$")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> JobList:
    """The newest jobs first."""
    jobs = service_of(request).jobs
    found = await jobs.store.newest(state, before, limit + 1)
    return JobList(jobs=list(map(jobs.shown, found[:limit])), next=found[limit - 1].position if found[limit:] else None)


@router.get("/{job_id}")
async def get_job(request: Request, job_id: str, wait: Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS)] = 0) -> Job:
    """`wait` holds the answer until the job ends, for at most that many seconds."""
    try:
        async with interruptible(request.scope["state"][ON_CLOSE]):
            return await service_of(request).jobs.get(job_id, wait)
    except TimeoutError:
        raise refusal(400, "the client left before the answer") from None


@router.get("/{job_id}/result", response_class=Response, responses=NPZ_OPENAPI)
async def get_result(request: Request, job_id: str) -> Response:
    service = service_of(request)
    record = await service.jobs.require(job_id)
    if record.job.state is not State.DONE:
        raise not_done(record.job)
    gone = refusal(410, f"the result of job {job_id} has been removed")
    return await stored_file(service.folder.result(record), f"{job_id}.npz", gone)


@router.get("/{job_id}/frame", response_class=Response, responses=NPZ_OPENAPI)
async def get_frame(request: Request, job_id: str) -> Response:
    """The frame as it was sent."""
    service = service_of(request)
    gone = refusal(410, f"the frame of job {job_id[:64]} was discarded when the job ended")
    return await stored_file(service.folder.frame(await service.jobs.require(job_id)), f"{job_id}-frame.npz", gone)


@router.get("/{job_id}/timing")
async def get_timing(request: Request, job_id: str) -> Timing:
    record = await service_of(request).jobs.require(job_id)
    if record.timing is None:
        raise not_done(record.job)
    return record.timing


@router.post("/{job_id}/cancel")
async def cancel_job(request: Request, job_id: str) -> Job:
    """A job that has ended already stays as it is."""
    jobs = service_of(request).jobs
    return (await jobs.end(job_id, transitions.cancel) or await jobs.require(job_id)).job


@router.delete("/{job_id}", status_code=204)
async def delete_job(request: Request, job_id: str) -> None:
    """Remove a job and its files, cancelling it if need be."""
    jobs = service_of(request).jobs
    await jobs.require(job_id)
    await jobs.delete(job_id)


def not_done(job: Job) -> ServiceError:
    if job.error:
        return refusal(409, f"job {job.id} failed: {job.error.detail}")
    advice = "" if job.state.is_final else f"; wait for it with GET {router.prefix}/{job.id}?wait=60"
    return refusal(409, f"job {job.id} is {job.state}, so it has no result{advice}")
