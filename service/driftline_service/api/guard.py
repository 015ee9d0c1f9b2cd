"""Who may call: the token, and the rules that keep other sites' pages away from a local server."""

import hmac
import re
from functools import lru_cache

from fastapi import APIRouter, Request, Response
from starlette.requests import cookie_parser
from starlette.types import ASGIApp, Receive, Scope, Send

from driftline_service.api.errors import problem_response
from driftline_service.api.state import service_of
from driftline_service.problems import Problem
from driftline_service.service import Service

PUBLIC = re.compile(r"/|/docs|/openapi\.json|/(static|health|v2/health)/.*")
"""Paths that hold no data, and that anybody may read."""
_READING = ("GET", "HEAD")
_OWN_NAME = re.compile(r"([a-z0-9-]+\.)*localhost\.?|[0-9.]+|\[[0-9a-f:.]+\]")

router = APIRouter(tags=["access"])


class Guard:
    """ASGI middleware. It answers before any of the body is read."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._metrics, self._token = app, service.metrics, service.access.token
        self._hosts = frozenset(name.lower() for name in service.access.hosts)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if problem := self._objection(scope):
            self._metrics.note_problem(problem.status)
            challenge = {"WWW-Authenticate": "Bearer"} if problem.status == 401 else {}
            await problem_response(problem, challenge, scope["path"])(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _objection(self, scope: Scope) -> Problem | None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        if not self._token and not _is_known(headers.get(b"host", b"localhost"), self._hosts):
            # A page can point its own name at 127.0.0.1, and would then be of the same origin.
            cure = "use localhost, or start it with --allow-host NAME or a token"
            return Problem.of(403, f"the server does not answer to this host name; {cure}", field="Host")
        is_reading = scope["method"] in _READING
        if is_reading and PUBLIC.fullmatch(scope["path"]):
            return None
        if _is_from_another_origin(headers):
            return Problem.of(403, "pages of other origins may not use this server", field="Origin")
        if self._token and not (_has_token(headers, self._token) or (is_reading and _has_cookie(headers, self._token))):
            cause = "the token is wrong" if b"authorization" in headers else "this server needs a token"
            return Problem.of(401, f"{cause}; send it as Authorization: Bearer TOKEN", field="Authorization")
        return None


@lru_cache(64)
def _is_known(host: bytes, allowed: frozenset[str]) -> bool:
    """An address or a name under `localhost` is not looked up in DNS, so it cannot be rebound."""
    name = re.sub(r":[0-9]*$", "", host[:300].decode("latin-1").lower())
    return len(host) < 300 and (name in allowed or bool(_OWN_NAME.fullmatch(name)))


def _is_from_another_origin(headers: dict[bytes, bytes]) -> bool:
    """Browsers send `Sec-Fetch-Site` to HTTPS and loopback servers, and `Origin` with all but plain reads."""
    if site := headers.get(b"sec-fetch-site"):
        return site not in (b"same-origin", b"none")
    return b"origin" in headers and headers[b"origin"].partition(b"://")[2] != headers.get(b"host")


def _has_token(headers: dict[bytes, bytes], token: str) -> bool:
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    return scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token.encode())


def _has_cookie(headers: dict[bytes, bytes], token: str) -> bool:
    name, value = _cookie(token)
    given = cookie_parser(headers.get(b"cookie", b"").decode("latin-1")).get(name, "")
    return hmac.compare_digest(given.encode(), value.encode())


def _cookie(token: str) -> tuple[str, str]:
    """Browsers send a cookie to every port of a host. So it is not the token, and each token has its own name."""
    digest = hmac.new(token.encode(), b"driftline session", "sha256").hexdigest()
    return f"driftline-{digest[:8]}", digest[8:]


@router.post("/v1/session", status_code=204)
async def open_session(request: Request, response: Response) -> None:
    """Set a cookie that allows reading, for `EventSource` and download links, which cannot send the token."""
    if token := service_of(request).access.token:
        response.set_cookie(
            *_cookie(token), httponly=True, samesite="strict", secure=request.scope["scheme"] == "https"
        )
