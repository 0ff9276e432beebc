"""The service as an ASGI application."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from stepwire_server import console, langgraph_api
from stepwire_server.api import graphs as graph_routes
from stepwire_server.api import health, runs, threads
from stepwire_server.api.problems import handle_errors
from stepwire_server.api.spec import DocumentedApp
from stepwire_server.service import Service
from stepwire_server.settings import Settings


def create_app(
    settings: Settings | None = None, graphs: Mapping[str, Any] | None = None
) -> FastAPI:
    """Serve the given graphs, by name, or else those of the settings' config file.

    An application that mounts this one enters `app.state.service` in its own lifespan.
    """
    service = Service(settings, graphs)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with service:
            yield

    # FastAPI's documentation pages load their scripts from a CDN, so they are left out.
    app = DocumentedApp(
        title="Stepwire",
        summary="Runs stateful agent graphs.",
        version=version("stepwire"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    handle_errors(app)
    if service.settings.serve_api:
        for module in (runs, threads, graph_routes):
            app.include_router(module.router)
        app.mount("/langgraph", langgraph_api.create_app(service))
        app.include_router(console.router)
    app.include_router(health.router)
    return app
