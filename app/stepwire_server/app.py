"""The service as an ASGI application."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from fastapi import FastAPI

from stepwire_server import console, langgraph_api
from stepwire_server.access.gate import guard
from stepwire_server.access.policy import Authenticate, Policy
from stepwire_server.access.spec import SecuredApp
from stepwire_server.api import graphs as graph_routes
from stepwire_server.api import health, metrics, runs, store, threads
from stepwire_server.service import Service
from stepwire_server.settings import Settings
from stepwire_server.web.problems import handle_errors
from stepwire_server.web.uploads import Uploads

if TYPE_CHECKING:
    from stepwire_server.embedding import EmbeddedService

_PROBES = ("/health", "/ready", "/metrics")


def create_app(
    settings: Settings | None = None,
    graphs: Mapping[str, Any] | None = None,
    *,
    authenticate: Authenticate | None = None,
) -> FastAPI:
    """Serve the given graphs, by name, or else those of the settings' config file, in this process.

    An application that mounts this one enters `app.state.service` in its own lifespan. Its
    `authenticate` is asked about each request that has none of the settings' keys or tokens.
    """
    from stepwire_server.embedding import EmbeddedService  # It loads the engine, unlike the rest.

    settings = settings or Settings()
    policy = Policy(settings, authenticate)
    embedded = EmbeddedService(settings, graphs)
    return build_app(embedded.service, policy, embedded)


def build_app(service: Service, policy: Policy, embedded: EmbeddedService | None = None) -> FastAPI:
    """Its `state.service` is what has to be entered: the service, or else what embeds it."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with embedded or service:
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
    app.state.service = embedded or service
    app.state.backend = service
    app.state.policy = policy
    app.state.uploads = uploads = Uploads(service.settings)
    handle_errors(app)
    if embedded:
        # Inside the guard, since the host's `authenticate` belongs on the host's loop.
        app.add_middleware(embedded.middleware)
    guard(app, policy)
    if service.settings.serve_api:
        app.mount("/langgraph", langgraph_api.create_app(service, uploads))
        for module in (runs, threads, store, graph_routes):
            app.include_router(module.router)
        app.include_router(console.router)
    app.include_router(health.router)
    app.include_router(metrics.router)
    return app
