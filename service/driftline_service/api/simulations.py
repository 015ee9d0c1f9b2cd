"""`/v1/simulations`: a simulated frame as a job."""

import json
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from driftline import Settings
from driftline.engine.chain import chain_named
from driftline.frames.npz import NpzWriter
from driftline.tpc.settings import MAX_TIME_BINS
from driftline.tpc.simulation import simulate
from driftline.tpc.simulation.collisions import SYSTEMS, expected_primaries
from driftline.tpc.simulation.options import MAX_COLLISIONS, MAX_MULTIPLICITY
from driftline_service.api.state import service_of
from driftline_service.config import MIB
from driftline_service.jobs.job import Job, Terms
from driftline_service.problems import refusal
from driftline_service.views.sideline import Sideline, on_thread
from driftline_service.workers.buffers import SharedBuffer
from driftline_service.workers.submission import Submission

MAX_SIMULATION_BYTES = 4096 * MIB
"""Time goes with memory, so this bounds both."""
# The simulator's peak memory, as tracemalloc gives it, and a fifth more.
_BYTES_PER_PRIMARY = {"clusters": 72_000, "points": 72_000, "digits": 750_000}
_SPARE_PRIMARIES = 50
_NOISE_BYTES_PER_TIME_BIN = 1500  # of digits

router = APIRouter(tags=["jobs"])


class Collisions(Settings):
    """Arguments of `driftline.tpc.simulation.simulate`."""

    collision: Literal["pp", "pbpb"] = "pp"
    seed: int = Field(1, ge=0, lt=1 << 53)
    bz: float = 0.5
    """The field, in tesla."""
    table: Literal["digits", "clusters", "points"] = "clusters"
    multiplicity: float | None = Field(None, ge=0, le=MAX_MULTIPLICITY)
    """Charged primaries per unit of pseudorapidity; by default 7 for pp and 1,900 for Pb-Pb."""
    time_bins: int | None = Field(None, ge=1, le=MAX_TIME_BINS)
    """Makes the frame continuous, and this long."""
    collisions: int | None = Field(None, ge=1, le=MAX_COLLISIONS)
    """How many a continuous frame holds."""
    events: int | None = Field(None, ge=1, le=MAX_COLLISIONS)
    """Makes a frame of this many triggered events."""

    @property
    def count(self) -> int:
        return self.collisions or self.events or 1

    @property
    def memory_bytes(self) -> int:
        primaries = self.count * (expected_primaries(SYSTEMS[self.collision], self.multiplicity) + 1)
        noise = (self.time_bins or 0) * _NOISE_BYTES_PER_TIME_BIN if self.table == "digits" else 0
        return round((primaries + _SPARE_PRIMARIES) * _BYTES_PER_PRIMARY[self.table]) + noise

    @property
    def label(self) -> str:
        system = {"pp": "pp", "pbpb": "Pb-Pb"}[self.collision]
        kind = "time frame" if self.time_bins else "events" if self.events else "collision"
        return f"Simulated {system} {kind}, seed {self.seed}"


@router.post("/v1/simulations", status_code=202)
async def submit_simulation(request: Request, response: Response, wanted: Annotated[Collisions, Query()]) -> Job:
    """Simulate a frame in ALICE's Run 3 TPC, and submit it as a job of the `tpc` chain."""
    if wanted.memory_bytes > MAX_SIMULATION_BYTES:
        field = "events" if wanted.events else "collisions" if wanted.collisions else "multiplicity"
        cause = "too many particles for the server to simulate; ask for fewer, or use driftline simulate"
        raise refusal(422, f"{field}: {cause}", field=field)
    chain_named("tpc", service_of(request).chains)
    intake = service_of(request).intake
    simulations: Sideline = request.app.state.simulations
    await intake.require_room(0, None)
    async with simulations.turn(wanted.memory_bytes) as buffer:
        submission = await on_thread(lambda: _simulate_into(buffer, wanted))
        job = await intake.submit(submission, Terms(label=wanted.label), None, None)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return job


def _simulate_into(buffer: SharedBuffer, wanted: Collisions) -> Submission:
    simulation = simulate(**wanted.model_dump())
    writer = NpzWriter(simulation.frame)
    writer.write_into(buffer.view(0, writer.size))
    return Submission(buffer, writer.size, json.dumps(simulation.settings), "tpc")
