"""The API that LangGraph's clients speak: a translation over the same runs, threads and events."""

from __future__ import annotations

from fastapi import FastAPI

from stepwire_server.langgraph_api.routes import (
    assistants,
    following,
    runs,
    store,
    threads,
    unsupported,
)
from stepwire_server.service import Service
from stepwire_server.web.problems import bare_detail, handle_errors
from stepwire_server.web.uploads import Uploads


def create_app(service: Service, uploads: Uploads) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.backend = service
    app.state.uploads = uploads
    handle_errors(app, bare_detail)
    # Routes are tried in order, so those that start runs come first.
    for module in (runs, threads, following, assistants, store, unsupported):
        app.include_router(module.router)
    return app
