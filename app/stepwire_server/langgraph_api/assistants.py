"""Assistants: there is one for each graph, and it goes by the graph's name or by a UUID."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from uuid import UUID, uuid5

from stepwire_server.errors import RequestError
from stepwire_server.graphs.info import GraphInfo

# It gives a graph the id that it has on LangGraph's server, so ids that clients keep stay valid.
_NAMESPACE = UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")


@cache
def assistant_id(graph_name: str) -> str:
    return str(uuid5(_NAMESPACE, graph_name))


def find_graph(
    graphs: Mapping[str, GraphInfo], name: str, refusal: type[RequestError]
) -> GraphInfo:
    if name in graphs:
        return graphs[name]
    for graph in graphs.values():
        if assistant_id(graph.name) == name.lower():
            return graph
    raise refusal(
        "unknown_graph", f"There is no assistant or graph {name!r}. The graphs are {list(graphs)}."
    )
