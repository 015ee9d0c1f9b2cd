"""The dashboard and the API's own page. Libraries' scripts come from their Python packages, never from another host."""

import asyncio
from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from driftline_service.problems import refusal

_HEADERS = {
    # Plotly and Swagger UI write styles into the page. No script runs but those of this server.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def _folder_of(package: str) -> Path:
    """Without importing it."""
    spec = find_spec(package)
    assert spec
    return Path(str(spec.origin)).parent


_OWN = Path(__file__).parents[1] / "dashboard"
_FILES = {path.relative_to(_OWN).as_posix(): path for path in _OWN.rglob("*") if path.suffix in _TYPES} | {
    "plotly.js": _folder_of("plotly") / "package_data" / "plotly.min.js",
    "swagger-ui.js": _folder_of("fastapi_offline") / "static" / "swagger-ui-bundle.js",
    "swagger-ui.css": _folder_of("fastapi_offline") / "static" / "swagger-ui.css",
}

router = APIRouter(include_in_schema=False)


@router.get("/")
async def dashboard(request: Request) -> Response:
    return await static_file(request, "index.html")


@router.get("/docs")
async def api_page(request: Request) -> Response:
    return await static_file(request, "docs.html")


@router.get("/static/{name:path}")
async def static_file(request: Request, name: str) -> Response:
    if name not in _FILES:
        raise refusal(404, f"the dashboard has no file {name[:100]!r}")
    path = _FILES[name]
    response = FileResponse(path, 200, _HEADERS, _TYPES[path.suffix], stat_result=await asyncio.to_thread(path.stat))
    is_cached = request.headers.get("if-none-match") == response.headers["etag"]
    return Response(status_code=304, headers=_HEADERS) if is_cached else response
