"""Converts a graph that LangGraph built, and has the graphs that its nodes call converted too."""

from __future__ import annotations

from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from langgraph.checkpoint.memory import InMemorySaver as TheirInMemorySaver
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel as TheirPregel

from stepwire import MISSING, InMemorySaver, InvalidGraphError, Pregel
from stepwire.spec.graph import Dialect
from stepwire_langgraph.caches import Cache
from stepwire_langgraph.channel_graphs import convert_channel_graph
from stepwire_langgraph.errors import for_langgraph
from stepwire_langgraph.nested_calls import intercept_graph_calls
from stepwire_langgraph.node_config import complete_config
from stepwire_langgraph.nodes import AnyGraph, NodeConverter
from stepwire_langgraph.state_graphs import convert_state_graph
from stepwire_langgraph.tool_calls import intercept_tool_calls
from stepwire_langgraph.values import our_result

_SAME_SETTINGS = (
    "config context_schema debug interrupt_after_nodes interrupt_before_nodes output_channels "
    "step_timeout store stream_mode stream_transformers"
)

_DIALECT = Dialect(our_result, for_langgraph, complete_config)

_converted: WeakKeyDictionary[AnyGraph, Pregel] = WeakKeyDictionary()


def convert(graph: Any, *, checkpointer: Any = MISSING) -> Pregel:
    """The same graph on Stepwire's engine. `graph` is compiled, or is a `StateGraph`.

    `checkpointer` is one of Stepwire's savers. Without it, LangGraph's `InMemorySaver` is replaced
    by a new one of Stepwire's, and any other saver is refused.
    """
    graph = compiled(graph)
    if checkpointer is MISSING:
        checkpointer = _our_checkpointer(graph.checkpointer)
    _intercept()
    return as_subgraph(graph).copy({"checkpointer": checkpointer}).validate()


def compiled(source: Any) -> AnyGraph:
    graph = source.compile() if isinstance(source, StateGraph) else source
    if not isinstance(graph, TheirPregel):
        raise InvalidGraphError(f"Expected a graph that LangGraph built, not {type(graph)}.")
    return graph


def as_subgraph(graph: AnyGraph) -> Pregel:
    """Its nodes are converted once. Its settings may have been assigned to since."""
    if graph not in _converted:
        nodes = NodeConverter(graph, as_subgraph)
        if isinstance(graph, CompiledStateGraph):
            _converted[graph] = convert_state_graph(graph, nodes)
        else:
            _converted[graph] = convert_channel_graph(graph, nodes)
    own_cache = vars(graph).get("cache")  # A host may have made the attribute an owner's share.
    return _converted[graph].copy(
        {
            **{name: getattr(graph, name) for name in _SAME_SETTINGS.split()},
            "name": graph.get_name(),
            "cache": None if own_cache is None else Cache(own_cache),
            "checkpointer": graph.checkpointer if isinstance(graph.checkpointer, bool) else None,
            "dialect": _DIALECT,
        }
    )


def _our_checkpointer(theirs: Any) -> Any:
    if theirs is None or isinstance(theirs, bool):
        return theirs
    if isinstance(theirs, TheirInMemorySaver):
        return InMemorySaver()
    raise InvalidGraphError(
        f"The graph keeps its threads in a {type(theirs).__name__}, which Stepwire's engine can't "
        "use. Pass one of Stepwire's savers as `checkpointer`."
    )


@cache
def _intercept() -> None:
    intercept_graph_calls(as_subgraph)
    intercept_tool_calls()
