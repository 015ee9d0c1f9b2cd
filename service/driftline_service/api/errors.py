"""Every error leaves as a problem document, or under `/v2` in that protocol's own form."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from driftline.errors import DriftlineError
from driftline_service.api.state import service_of
from driftline_service.problems import Problem, problem_from

MEDIA_TYPE = "application/problem+json"
RETRY_AFTER_SECONDS = 1

PROBLEM_OPENAPI: dict[int | str, dict[str, Any]] = {
    "default": {"description": "A problem", "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}
}


def answer_errors_with_problems(app: FastAPI) -> None:
    # Starlette raises again what only the handler of `Exception` took, so those alone reach the log.
    for kind in (DriftlineError, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, answer_error)


async def answer_error(request: Request, error: Exception) -> Response:
    headers: Mapping[str, str] = {}
    match error:
        case RequestValidationError():
            fault = error.errors()[0]
            field = str(fault["loc"][-1])
            problem = Problem.of(422, f"{field}: {fault['msg']}", field=field)
        case HTTPException():
            problem = Problem.of(error.status_code, f"{request.method} {request.url.path}: {error.detail}")
            headers = error.headers or {}
        case ClientDisconnect():
            problem = Problem.of(400, "the connection closed before the end of the body")
        case _:
            problem = problem_from(error)
    service_of(request).metrics.note_problem(problem.status)
    return problem_response(problem, headers, request.scope["path"])


def problem_response(problem: Problem, headers: Mapping[str, str], path: str) -> Response:
    if problem.status in (429, 503):
        headers = {**headers, "Retry-After": str(RETRY_AFTER_SECONDS)}
    if path == "/v2" or path.startswith("/v2/"):
        return JSONResponse({"error": problem.detail}, 400 if problem.status == 422 else problem.status, headers)
    return Response(problem.model_dump_json(exclude_none=True), problem.status, headers, MEDIA_TYPE)
