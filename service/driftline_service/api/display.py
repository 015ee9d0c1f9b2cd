"""What there is to see of a finished job of the `tpc` chain."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import BaseModel

from driftline.tpc.display import PickedTrack, Scene, Source, Spectra, View, pick_track, scene, spectra
from driftline_service.api.jobs import not_done
from driftline_service.api.state import service_of
from driftline_service.jobs.job import State
from driftline_service.problems import refusal
from driftline_service.views.sources import Sources

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["display"])


@router.get("/display", response_model=Scene)
async def get_display(request: Request, job_id: str, view: Annotated[View, Query()]) -> Response:
    """Tracks and clusters in global coordinates, of one event or window of time, thinned at random."""
    return await _answer(request, job_id, lambda source: scene(source, view))


@router.get("/tracks/{row}", response_model=PickedTrack)
async def get_track(request: Request, job_id: str, row: Annotated[int, Path(ge=0)]) -> Response:
    """One row of `tracks`, with its helix and all its hits."""

    def pick(source: Source) -> PickedTrack:
        if row >= (count := len(source.tracks["pt"])):
            raise refusal(404, f"there is no track {row}: the job has {count}, which count from 0", field="row")
        return pick_track(source, row)

    return await _answer(request, job_id, pick)


@router.get("/spectra", response_model=Spectra)
async def get_spectra(request: Request, job_id: str) -> Response:
    """Histograms of all the job's tracks."""
    return await _answer(request, job_id, spectra, with_clusters=False)


async def _answer(
    request: Request, job_id: str, describe: Callable[[Source], BaseModel], *, with_clusters: bool = True
) -> Response:
    record = await service_of(request).jobs.require(job_id)
    if record.job.state is not State.DONE:
        raise not_done(record.job)
    sources: Sources = request.app.state.sources
    text = await sources.use(record, lambda source: describe(source).model_dump_json(), with_clusters=with_clusters)
    return Response(text, media_type="application/json")
