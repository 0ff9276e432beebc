"""The route that Prometheus scrapes."""

from __future__ import annotations

import asyncio

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from stepwire_server.api import responses
from stepwire_server.errors import Unavailable
from stepwire_server.storage.run_queries import count_open_runs
from stepwire_server.web.reading import service_of

router = APIRouter(tags=["Health"], responses=responses.PROBLEMS)

_MEDIA_TYPE = "text/plain; version=0.0.4"
_PATIENCE_SECONDS = 2


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """In Prometheus's text format. They cover all owners, so a token won't do for an API key."""
    service = service_of(request)
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            open_runs = await service.storage.database.read(count_open_runs)
    except (Unavailable, TimeoutError):
        open_runs = None
    return Response(service.metrics.text(service.graphs, open_runs), media_type=_MEDIA_TYPE)
