"""Driftline's HTTP service, its client and the command line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftline_service.client.asynchronous import Client
    from driftline_service.client.session import UnreachableError
    from driftline_service.client.synchronous import SyncClient
    from driftline_service.files import write_result
    from driftline_service.problems import ServiceError

__all__ = ["Client", "ServiceError", "SyncClient", "UnreachableError", "write_result"]

_HOMES = {
    "Client": "client.asynchronous",
    "ServiceError": "problems",
    "SyncClient": "client.synchronous",
    "UnreachableError": "client.session",
    "write_result": "files",
}


def __getattr__(name: str) -> Any:
    """Each is imported when it is asked for, so that the commands start quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
