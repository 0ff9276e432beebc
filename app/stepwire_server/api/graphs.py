"""Routes that describe the served graphs."""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

from fastapi import APIRouter, Query, Request, Response

from stepwire_server.api import responses
from stepwire_server.errors import NotFound
from stepwire_server.graphs.info import GraphInfo
from stepwire_server.json_text import Fragment, loads
from stepwire_server.model import ENGINE
from stepwire_server.runs.graphs import GraphRegistry
from stepwire_server.web.reading import service_of
from stepwire_server.web.rendering import json_response

router = APIRouter(tags=["Graphs"], responses=responses.PROBLEMS)

Subgraphs: TypeAlias = Annotated[bool, Query(description="Show the nodes inside subgraphs.")]


@router.get("/graphs", response_model=responses.GraphList)
async def list_graphs(request: Request, subgraphs: Subgraphs = False) -> Response:
    graphs = service_of(request).graphs
    described = [await _described(graphs, graph, subgraphs) for graph in list(graphs.values())]
    return json_response({"graphs": described})


@router.get("/graphs/{name}", response_model=responses.Graph)
async def get_graph(request: Request, name: str, subgraphs: Subgraphs = False) -> Response:
    """Its nodes and edges, as data and as Mermaid text, and its JSON schemas."""
    graphs = service_of(request).graphs
    if name not in graphs:
        raise NotFound(
            "unknown_graph", f"There is no graph {name!r}. The graphs are {list(graphs)}."
        )
    return json_response(await _described(graphs, graphs[name], subgraphs))


async def _described(graphs: GraphRegistry, graph: GraphInfo, subgraphs: bool) -> dict[str, Any]:
    return {
        "name": graph.name,
        "engine": ENGINE,
        **loads(await graphs.describe(graph, "outline", subgraphs)),
        "schemas": Fragment(await graphs.describe(graph, "schemas")),
    }
