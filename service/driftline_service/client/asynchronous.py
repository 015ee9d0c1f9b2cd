"""The client for asyncio."""

import asyncio
import secrets
import ssl
from collections.abc import AsyncGenerator, Iterable
from typing import Self, Unpack
from urllib.parse import quote

import httpx

from driftline import Result, Timing
from driftline.errors import DriftlineError
from driftline_service.calibrations.shelf import Version
from driftline_service.client.forms import (
    AnySettings,
    Frame,
    JobOptions,
    RunOptions,
    columns_in,
    form_of,
    open_frame,
    timing_in,
)
from driftline_service.client.session import CONNECT_SECONDS, Session, error_from
from driftline_service.client.window import in_order
from driftline_service.jobs.job import Job
from driftline_service.problems import ServiceError

PATIENCE_SECONDS = 600
"""Room for a new server to compile its kernels."""
IN_FLIGHT = 8
POLL_SECONDS = 30  # Proxies drop a connection that is silent for a minute.

_UNTIL_DONE = httpx.Timeout(None, connect=CONNECT_SECONDS)


class Client:
    """`async with Client(url) as client: result = await client.run(frame, settings)`.

    `url` and `token` default to `DRIFTLINE_URL` and `DRIFTLINE_TOKEN`. While the server is full, starting or
    restarting, each call tries again for up to `patience` seconds.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        patience: float = PATIENCE_SECONDS,
        verify: ssl.SSLContext | bool = True,
    ) -> None:
        self._session = Session(url, token, patience, verify)
        self.url = self._session.url

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._session.http.aclose()

    async def ready(self) -> None:
        """Wait until the server has a worker with every kernel loaded."""
        await self._session.request("GET", "/health/ready")

    async def run(self, frame: Frame, settings: AnySettings, **options: Unpack[RunOptions]) -> Result:
        """Reconstruct a frame. The server stores nothing, and stops the work if this call is cancelled."""
        async with form_of(frame, settings, options) as form:
            response = await self._session.request("POST", "/v1/run", timeout=_UNTIL_DONE, **form)
        columns, header = await asyncio.to_thread(columns_in, response.content), response.headers["Server-Timing"]
        return Result(columns, lambda: timing_in(header))

    async def submit(
        self, frame: Frame, settings: AnySettings, *, key: str | None = None, **options: Unpack[JobOptions]
    ) -> Job:
        """Store a job. The same `key` gives the same job; without one, this call still makes only one."""
        headers = {"Idempotency-Key": quote(key) if key else secrets.token_hex(16)}
        async with form_of(frame, settings, options) as form:
            response = await self._session.request("POST", "/v1/jobs", headers=headers, **form)
        return Job.model_validate_json(response.content)

    async def job(self, job: Job | str) -> Job:
        """The job as it is now."""
        return Job.model_validate_json((await self._session.request("GET", _path(job))).content)

    async def wait(self, job: Job | str, seconds: float | None = None) -> Job:
        """The job once it has ended, in whatever way. After `seconds` it raises `TimeoutError`, and the job goes on."""
        timeout = httpx.Timeout(2 * POLL_SECONDS, connect=CONNECT_SECONDS, pool=None)
        async with asyncio.timeout(seconds):
            while True:
                answer = await self._session.request("GET", _path(job), params={"wait": POLL_SECONDS}, timeout=timeout)
                if (job := Job.model_validate_json(answer.content)).state.is_final:
                    return job

    async def result(self, job: Job | str, seconds: float | None = None) -> Result:
        """Wait for a job, and give its result or raise its error."""
        if (job := await self.wait(job, seconds)).error:
            raise error_from(job.error)
        response = await self._session.request("GET", f"{_path(job)}/result")
        columns, timing = await asyncio.to_thread(columns_in, response.content), await self.timing(job)
        return Result(columns, timing)

    async def timing(self, job: Job | str) -> Timing:
        return Timing.model_validate_json((await self._session.request("GET", f"{_path(job)}/timing")).content)

    async def cancel(self, job: Job | str) -> Job:
        """A job that has ended stays as it is."""
        return Job.model_validate_json((await self._session.request("POST", f"{_path(job)}/cancel")).content)

    async def delete(self, job: Job | str) -> None:
        """Remove a job and its files, unless it is gone already."""
        try:
            await self._session.request("DELETE", _path(job))
        except ServiceError as error:
            if error.problem.status != 404:
                raise

    async def put_calibration(self, name: str, arrays: Frame) -> str:
        """Store arrays, or an .npz of them, as the name's current version, and give `name@version`."""
        with await asyncio.to_thread(open_frame, arrays) as file:
            npz = await asyncio.to_thread(file.read)
        response = await self._session.request("PUT", f"/v1/calibrations/{_segment(name)}", content=npz)
        return f"{name}@{Version.model_validate_json(response.content).version}"

    def map(
        self,
        frames: Iterable[Frame],
        settings: AnySettings,
        *,
        in_flight: int = IN_FLIGHT,
        **options: Unpack[RunOptions],
    ) -> AsyncGenerator[Result, None]:
        """`run` for each frame, with `in_flight` under way at once. Results come in order, up to the first error."""
        return in_order(lambda frame: self.run(frame, settings, **options), frames, in_flight)

    def try_map(
        self,
        frames: Iterable[Frame],
        settings: AnySettings,
        *,
        in_flight: int = IN_FLIGHT,
        **options: Unpack[RunOptions],
    ) -> AsyncGenerator[Result | Exception, None]:
        """Like `map`, but a frame that fails gives its error in place of a result."""

        async def run(frame: Frame) -> Result | Exception:
            try:
                return await self.run(frame, settings, **options)
            except (DriftlineError, OSError) as error:
                return error

        return in_order(run, frames, in_flight)


def _segment(text: str) -> str:
    return quote(text, safe="").replace(".", "%2E")


def _path(job: Job | str) -> str:
    return f"/v1/jobs/{_segment(job if isinstance(job, str) else job.id)}"
