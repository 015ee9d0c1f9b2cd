"""Timing across jobs, and traces."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import JSONResponse

from driftline import trace
from driftline.engine.timing_log import TRACED_JOBS
from driftline_service.api.jobs import get_timing
from driftline_service.api.state import service_of

router = APIRouter(prefix="/v1", tags=["timing"])


@router.get("/timing")
async def get_totals(request: Request) -> dict[str, Any]:
    """For each step, kernel and copy: totals since the server started, and percentiles over the last 1,000 frames."""
    return service_of(request).metrics.timings.summary()


@router.get("/trace")
async def get_recent_trace(request: Request, jobs: Annotated[int, Query(ge=1, le=TRACED_JOBS)] = 20) -> JSONResponse:
    """The frames that ended last, stored or not, in the Trace Event Format, which ui.perfetto.dev opens."""
    return JSONResponse(service_of(request).metrics.timings.trace(jobs))


@router.get("/jobs/{job_id}/trace")
async def get_job_trace(request: Request, job_id: str) -> JSONResponse:
    """One job in the Trace Event Format."""
    return JSONResponse(trace([(job_id, await get_timing(request, job_id))]))
