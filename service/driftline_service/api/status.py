"""What the service offers, and whether it can take work."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from driftline_service.api.state import service_of

router = APIRouter(tags=["status"])


@router.get("/v1/chains")
def list_chains(request: Request) -> dict[str, list[dict[str, Any]]]:
    """Each chain's steps, tables and settings schema."""
    return {"chains": [chain.describe() for chain in service_of(request).chains.values()]}


@router.get("/v1/devices")
async def list_devices(request: Request) -> dict[str, list[dict[str, Any]]]:
    """Each worker's device, lanes and memory, as it last reported them. Other nodes' come after this one's."""
    service = service_of(request)
    return {"devices": service.devices() + service.jobs.store.other_devices()}


@router.get("/v1/status")
async def get_status(request: Request) -> dict[str, int]:
    """The queue, the memory budget and the disk."""
    return await service_of(request).readings()


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """For Prometheus."""
    service = service_of(request)
    text = service.metrics.exposition(await service.readings(), service.devices())
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/health/live")
async def live() -> dict[str, str]:
    return {"status": "live"}


@router.get("/health/ready")
async def ready(request: Request) -> dict[str, str]:
    """200 only while a worker has every kernel loaded."""
    service_of(request).workers.least_busy()
    return {"status": "ready"}
