"""Routes that describe the served graphs, each as an assistant."""

from __future__ import annotations

from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from fastapi import APIRouter, Request, Response

from stepwire_server.errors import NotFound
from stepwire_server.graphs.info import GraphInfo
from stepwire_server.json_text import Fragment, loads
from stepwire_server.langgraph_api.assistants import assistant_id, find_graph
from stepwire_server.langgraph_api.bodies import AssistantQuery, Offset
from stepwire_server.langgraph_api.objects import pagination, selected
from stepwire_server.web.reading import JsonRoute, service_of
from stepwire_server.web.rendering import json_response

router = APIRouter(route_class=JsonRoute)

_EPOCH = datetime.fromtimestamp(0, UTC)
"""An assistant is not stored, so it has no age. This one is the same on every server."""


@router.post("/assistants/search")
async def search_assistants(request: Request, body: AssistantQuery) -> Response:
    found = [
        assistant
        for assistant in map(_assistant_json, service_of(request).graphs)
        if body.graph_id in (None, assistant["graph_id"])
        and body.name.casefold() in assistant["name"].casefold()
        and all(assistant["metadata"].get(key) == value for key, value in body.metadata.items())
    ]
    found.sort(key=itemgetter(body.sort_by), reverse=body.sort_order == "desc")
    page = [selected(assistant, body.select) for assistant in found[body.offset :][: body.limit]]
    return json_response(page, headers=pagination(body.page, len(found)))


@router.get("/assistants/{name}")
async def get_assistant(request: Request) -> Response:
    return json_response(_assistant_json(_find(request).name))


@router.get("/assistants/{name}/graph")
async def get_graph(request: Request, xray: bool | Offset = False) -> Response:
    # As a number it is a depth, and "1" has been read as true.
    depth = 1 if request.query_params.get("xray") == "1" else xray
    drawing = await service_of(request).graphs.describe(_find(request), "drawing", depth)
    return json_response(Fragment(drawing))


@router.get("/assistants/{name}/schemas")
async def get_schemas(request: Request) -> Response:
    graph = _find(request)
    schemas = loads(await service_of(request).graphs.describe(graph, "schemas"))
    named = {f"{name}_schema": schema for name, schema in schemas.items()}
    return json_response({"graph_id": graph.name, "config_schema": schemas["context"], **named})


def _find(request: Request) -> GraphInfo:
    return find_graph(service_of(request).graphs, request.path_params["name"], NotFound)


def _assistant_json(graph_name: str) -> dict[str, Any]:
    return {
        "assistant_id": assistant_id(graph_name),
        "graph_id": graph_name,
        "name": graph_name,
        "description": None,
        "config": {},
        "context": {},
        "metadata": {"created_by": "system"},
        "version": 1,
        "created_at": _EPOCH,
        "updated_at": _EPOCH,
    }
