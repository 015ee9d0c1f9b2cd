"""The FastAPI application."""

from fastapi import FastAPI

from driftline import __version__
from driftline_service.api import calibrations, display, events, guard, jobs, pages, run, simulations, status, timing
from driftline_service.api.errors import PROBLEM_OPENAPI, answer_errors_with_problems
from driftline_service.api.openapi import complete_openapi
from driftline_service.config import KServeConfig
from driftline_service.kserve.routes import add_kserve
from driftline_service.service import Service
from driftline_service.views.sideline import Sideline
from driftline_service.views.sources import Sources


def create_app(service: Service, kserve: KServeConfig) -> FastAPI:
    app = FastAPI(
        title="Driftline",
        version=__version__,
        responses=PROBLEM_OPENAPI,
        # FastAPI's own pages would load their scripts from other hosts.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # Or each request looks for a provider.
    )
    app.state.service = service
    app.state.sources = Sources(service)
    app.state.simulations = Sideline(service, "the simulation", at_once=1)
    answer_errors_with_problems(app)
    for routes in (run, jobs, simulations, display, timing, events, calibrations, status, guard, pages):
        app.include_router(routes.router)
    add_kserve(app, service, kserve)  # Before the guard, which must wrap its middleware.
    app.add_middleware(guard.Guard, service=service)
    complete_openapi(app, service)
    return app
