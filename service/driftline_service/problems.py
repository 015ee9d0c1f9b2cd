"""Errors as RFC 9457 problem documents: the form in which they cross processes, are stored, and reach the client."""

from http import HTTPStatus
from typing import Self

from pydantic import BaseModel

from driftline.errors import DeviceMemoryError, DriftlineError, FrameError, InputError, SettingsError

WORKER_LOST = "urn:driftline:worker-lost"
"""The `type` of a 503 that the request itself may have caused, so that a client should not repeat it for long."""


class Problem(BaseModel, frozen=True):
    """What went wrong. `field` names a setting or a part of the request; `column` and `row` a place in the frame."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    field: str | None = None
    column: str | None = None
    row: int | None = None

    @classmethod
    def of(
        cls, status: int, detail: str, *, field: str | None = None, column: str | None = None, row: int | None = None
    ) -> Self:
        return cls(title=HTTPStatus(status).phrase, status=status, detail=detail, field=field, column=column, row=row)


class ServiceError(DriftlineError):
    """A request that the service refuses, or could not finish."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.detail)
        self.problem = problem


class WorkerUnavailableError(ServiceError):
    """No worker is ready, or it died. The same request may well succeed later."""

    def __init__(self, cause: str) -> None:
        super().__init__(Problem.of(503, cause))


class WorkerLostError(WorkerUnavailableError):
    """The worker ended under a call. The call is `to_blame` if the worker faulted or hung while it had no other."""

    def __init__(self, cause: str, *, to_blame: bool) -> None:
        super().__init__(cause)
        self.problem = self.problem.model_copy(update={"type": WORKER_LOST})
        self.to_blame = to_blame


class AbandonedError(ServiceError):
    """The server has stopped waiting for a call, which the worker may still be running."""


class StoreError(ServiceError):
    """The data folder or the job store cannot be used, at least for now."""

    def __init__(self, cause: str) -> None:
        super().__init__(Problem.of(503, cause))


def refusal(status: int, detail: str, *, field: str | None = None) -> ServiceError:
    return ServiceError(Problem.of(status, detail, field=field))


def problem_from(error: BaseException) -> Problem:
    match error:
        case ServiceError():
            return error.problem
        case FrameError():
            return Problem.of(422, str(error), column=error.column, row=error.row)
        case SettingsError():
            return Problem.of(422, str(error), field=error.field)
        case InputError():
            return Problem.of(422, str(error))
        case DeviceMemoryError():
            return Problem.of(413, str(error), field="frame")
        case DriftlineError():
            return Problem.of(500, str(error))
        case MemoryError():
            return Problem.of(413, "the job needs more memory than the server has; split the frame", field="frame")
        case OSError():
            return Problem.of(500, f"the server's system refused: {error.strerror}")
        case _:
            return Problem.of(500, f"an unexpected {type(error).__name__}; the server's log has the details")
