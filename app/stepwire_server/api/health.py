"""Routes for whatever supervises the server."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response

from stepwire_server.api import responses
from stepwire_server.web.problems import problem
from stepwire_server.web.reading import service_of
from stepwire_server.web.rendering import json_response

router = APIRouter(tags=["Health"], responses=responses.PROBLEMS)


@router.get("/health", response_model=responses.Health)
async def health() -> Response:
    """The process is alive."""
    return json_response({"status": "ok"})


@router.get("/ready", response_model=responses.Health)
async def ready(request: Request) -> Response:
    """It can take work: it reaches its database, and is not shutting down."""
    if reason := await service_of(request).why_not_ready():
        return problem(503, "not_ready", reason, {"retry-after": "1"})
    return json_response({"status": "ok"})
