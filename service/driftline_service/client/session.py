"""Requests to one server, repeated while that is safe and may help."""

import asyncio
import os
import random
import re
import ssl
import time
from typing import Any

import httpx
from pydantic import ValidationError

from driftline.errors import DriftlineError, FrameError, InputError, SettingsError
from driftline_service.problems import WORKER_LOST, Problem, ServiceError

DEFAULT_URL = "http://127.0.0.1:8000"
CONNECT_SECONDS, SILENT_SECONDS = 10, 60
LONGEST_PAUSE_SECONDS = 10
MAX_LOST_WORKERS = 2


class UnreachableError(DriftlineError):
    """The server gave no answer. Whether it acted on the request is not known."""


class Session:
    def __init__(self, url: str | None, token: str | None, patience: float, verify: ssl.SSLContext | bool) -> None:
        self.url = url or os.environ.get("DRIFTLINE_URL") or DEFAULT_URL
        if not re.match(r"https?://[^/]", self.url):
            raise InputError(f"{self.url!r} is no server's URL, such as {DEFAULT_URL}")
        token = (os.environ.get("DRIFTLINE_TOKEN", "") if token is None else token).strip()
        if not re.fullmatch(r"[!-~]*", token):
            raise InputError("a token has only ASCII letters, digits and punctuation")
        try:
            self.http = httpx.AsyncClient(
                base_url=self.url,
                headers={"Authorization": f"Bearer {token}"} if token else {},
                verify=verify,
                timeout=httpx.Timeout(max(patience, SILENT_SECONDS), connect=CONNECT_SECONDS, pool=None),
                # The environment's proxy is not for loopback.
                mounts={f"all://{host}": None for host in ("127.0.0.1", "localhost", "[::1]")},
            )
        except httpx.InvalidURL as error:
            raise InputError(f"{self.url!r} is no server's URL: {error}") from None
        self._patience, self._has_connected = patience, False

    async def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Every request that the client makes can be repeated: it changes nothing, or nothing the second time."""
        deadline, backoff, lost_workers = None, 0.1, 0
        while True:
            error: DriftlineError
            try:
                response = await self.http.request(method, path, **options)
            except httpx.TransportError as fault:
                # A server that was never there is a wrong address; one that was may be restarting.
                self._has_connected |= not isinstance(fault, httpx.ConnectError | httpx.ConnectTimeout)
                error = UnreachableError(f"no answer from {self._origin()}: {str(fault) or type(fault).__name__}")
                pause, may_help = backoff, self._has_connected
            else:
                self._has_connected = True
                if response.is_success:
                    return response
                problem = _problem_in(response)
                error, lost_workers = error_from(problem), lost_workers + (problem.type == WORKER_LOST)
                stated = response.headers.get("Retry-After", "")
                pause = float(stated) if stated.isdecimal() else backoff
                may_help = response.status_code in (429, 502, 503) and lost_workers < MAX_LOST_WORKERS
            deadline = deadline or time.monotonic() + self._patience
            if not may_help or time.monotonic() + pause > deadline:
                raise error
            await asyncio.sleep(pause * random.uniform(1, 1.25))  # Or those refused together would return together.
            backoff = min(2 * backoff, LONGEST_PAUSE_SECONDS)

    def _origin(self) -> str:
        return str(self.http.base_url.copy_with(userinfo=b""))


def _problem_in(response: httpx.Response) -> Problem:
    try:
        return Problem.model_validate_json(response.content)
    except ValidationError:
        detail = f"the server, or a proxy before it, answered {response.status_code} {response.reason_phrase}"
        return Problem(title=response.reason_phrase, status=response.status_code, detail=detail)


def error_from(problem: Problem) -> DriftlineError:
    """Wrong input raises what it would in the library."""
    if problem.status != 422:
        return ServiceError(problem)
    if problem.field:
        return SettingsError(problem.detail, field=problem.field)
    return FrameError(problem.detail, column=problem.column, row=problem.row)
