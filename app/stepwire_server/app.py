"""The service as an ASGI application."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from stepwire_server import console, langgraph_api
from stepwire_server.access.gate import guard
from stepwire_server.access.policy import Authenticate, Policy
from stepwire_server.access.spec import SecuredApp
from stepwire_server.api import graphs as graph_routes
from stepwire_server.api import health, runs, threads
from stepwire_server.service import Service
from stepwire_server.settings import Settings
from stepwire_server.telemetry import routes as telemetry_routes
from stepwire_server.telemetry.monitor import Telemetry
from stepwire_server.web.problems import handle_errors

_PROBES = ("/health", "/ready", "/metrics")


def create_app(
    settings: Settings | None = None,
    graphs: Mapping[str, Any] | None = None,
    *,
    authenticate: Authenticate | None = None,
) -> FastAPI:
    """Serve the given graphs, by name, or else those of the settings' config file.

    An application that mounts this one enters `app.state.service` in its own lifespan. Its
    `authenticate` is asked about each request that has none of the settings' keys or tokens.
    """
    settings = settings or Settings()
    policy = Policy(settings, authenticate)
    telemetry = Telemetry()
    service = Service(settings, graphs, telemetry)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with service:
            yield

    # FastAPI's documentation pages load their scripts from a CDN, so they are left out.
    app = SecuredApp(
        title="Stepwire",
        summary="Runs stateful agent graphs.",
        version=version("stepwire"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"operation_spans": False, "exclude": lambda scope: scope["path"] in _PROBES},
    )
    app.state.service = service
    app.state.policy = policy
    app.state.tally = telemetry.tally
    handle_errors(app)
    guard(app, policy)
    if settings.serve_api:
        app.mount("/langgraph", langgraph_api.create_app(service))
        for module in (runs, threads, graph_routes):
            app.include_router(module.router)
        app.include_router(console.router)
    app.include_router(health.router)
    app.include_router(telemetry_routes.router)
    return app
