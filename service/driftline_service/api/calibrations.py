"""`/v1/calibrations`."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel

from driftline_service.api.body import Body
from driftline_service.api.openapi import NPZ_BODY
from driftline_service.api.results import NPZ_OPENAPI, stored_file
from driftline_service.api.state import service_of
from driftline_service.calibrations.shelf import NAME, REFERENCE, Version, unknown_calibration
from driftline_service.calibrations.version import MAX_CALIBRATION_BYTES
from driftline_service.config import MIB
from driftline_service.jobs.folder import full_disk_refused
from driftline_service.problems import refusal

Reference = Annotated[str, Path(pattern=f"^{REFERENCE}$", description="`name` or `name@version`")]

router = APIRouter(prefix="/v1/calibrations", tags=["calibrations"])


class CalibrationList(BaseModel):
    calibrations: list[Version]


@router.get("")
async def list_calibrations(request: Request) -> CalibrationList:
    """Every version of every calibration."""
    return CalibrationList(calibrations=await asyncio.to_thread(service_of(request).folder.calibrations.versions))


@router.put("/{name}", openapi_extra=NPZ_BODY)
async def put_calibration(request: Request, name: Annotated[str, Path(pattern=f"^{NAME}$")]) -> Version:
    """Store an `.npz` as the name's current version. Jobs that were accepted before keep theirs."""
    service = service_of(request)
    limit = min(MAX_CALIBRATION_BYTES, service.limits.frame_bytes)
    body = Body(request, limit, lambda: refusal(413, f"the calibration is larger than {limit / MIB:g} MiB"))
    await asyncio.to_thread(service.folder.require_room, body.declared_bytes)
    with service.admit(body.declared_bytes) as buffer, full_disk_refused():
        return await asyncio.to_thread(service.folder.calibrations.put, name, await body.read_into(buffer), limit)


@router.get("/{name}", response_class=Response, responses=NPZ_OPENAPI)
async def get_calibration(request: Request, name: Reference) -> Response:
    """The file as it was sent. Its `ETag` is the version."""
    try:
        exact, path = await asyncio.to_thread(service_of(request).folder.calibrations.locate, name)
    except FileNotFoundError:
        raise unknown_calibration(name, 404) from None
    return await stored_file(path, f"{exact}.npz", unknown_calibration(name, 404), {"ETag": f'"{path.stem}"'})


@router.delete("/{name}", status_code=204)
async def delete_calibration(request: Request, name: Reference) -> None:
    """Remove an earlier version, or a name with all its versions. Accepted jobs keep theirs."""
    try:
        await asyncio.to_thread(service_of(request).folder.calibrations.delete, name)
    except FileNotFoundError:
        raise unknown_calibration(name, 404) from None
