"""Routes that describe the served graphs."""

from __future__ import annotations

from typing import Annotated, TypeAlias

from fastapi import APIRouter, Query, Request, Response

from stepwire_server.api import responses
from stepwire_server.api.rendering import graph_json
from stepwire_server.errors import NotFound
from stepwire_server.web.reading import service_of
from stepwire_server.web.rendering import json_response

router = APIRouter(tags=["Graphs"], responses=responses.PROBLEMS)

Subgraphs: TypeAlias = Annotated[bool, Query(description="Show the nodes inside subgraphs.")]


@router.get("/graphs", response_model=responses.GraphList)
async def list_graphs(request: Request, subgraphs: Subgraphs = False) -> Response:
    graphs = service_of(request).graphs.values()
    return json_response({"graphs": [graph_json(graph, subgraphs=subgraphs) for graph in graphs]})


@router.get("/graphs/{name}", response_model=responses.Graph)
async def get_graph(request: Request, name: str, subgraphs: Subgraphs = False) -> Response:
    """Its nodes and edges, as data and as Mermaid text, and its JSON schemas."""
    graphs = service_of(request).graphs
    if name not in graphs:
        raise NotFound(
            "unknown_graph", f"There is no graph {name!r}. The graphs are {list(graphs)}."
        )
    return json_response(graph_json(graphs[name], subgraphs=subgraphs))
