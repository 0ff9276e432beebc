"""Converts a graph that LangGraph built, and has the graphs that its nodes call converted too."""

from __future__ import annotations

from functools import cache
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver as TheirInMemorySaver
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel as TheirPregel

from stepwire import MISSING, InMemorySaver, InvalidGraphError, Pregel
from stepwire.pregel.options import DEFAULT_RECURSION_LIMIT
from stepwire.spec.graph import Dialect
from stepwire_langgraph import callbacks, namesakes, private
from stepwire_langgraph.caches import Cache
from stepwire_langgraph.channel_graphs import convert_channel_graph
from stepwire_langgraph.errors import for_langgraph
from stepwire_langgraph.nested_calls import intercept_graph_calls
from stepwire_langgraph.node_config import complete_config
from stepwire_langgraph.nodes import AnyGraph, NodeConverter, overrides
from stepwire_langgraph.own_thread import intercept_state_calls
from stepwire_langgraph.state_graphs import convert_state_graph
from stepwire_langgraph.tool_calls import intercept_tool_calls
from stepwire_langgraph.transformers import our_transformers
from stepwire_langgraph.values import our_result

_SAME_SETTINGS = (
    "config context_schema debug interrupt_after_nodes interrupt_before_nodes output_channels "
    "step_timeout store stream_mode"
)

_DIALECT = Dialect(
    adapt_input=our_result,
    adapt_error=for_langgraph,
    complete_config=complete_config,
    relays=callbacks.relays,
    adapt_transformers=our_transformers,
    observer=namesakes.observer,
    on_resume=callbacks.on_resume,
    on_pause=callbacks.on_pause,
    logged_mistakes=set(),
)

_CONVERSION = "_stepwire_conversion"
"""The attribute in which a graph keeps its conversion. Each refers to the other, so a table of
them, even one with weak keys, would keep every graph that a factory ever built."""


def convert(graph: Any, *, checkpointer: Any = MISSING) -> Pregel:
    """The same graph on Stepwire's engine. `graph` is compiled, or is a `StateGraph`.

    `checkpointer` is one of Stepwire's savers. Without it, LangGraph's `InMemorySaver` is replaced
    by a new one of Stepwire's, and any other saver is refused.
    """
    graph = compiled(graph)
    for method in ("stream", "astream", "invoke", "ainvoke"):
        if overrides(type(graph), method):
            raise private.unsupported(
                f"{type(graph).__name__} has its own `{method}`. Make it a node of another graph, "
                "which will call that"
            )
    if checkpointer is MISSING:
        checkpointer = _our_checkpointer(graph.checkpointer)
    return as_root(graph, checkpointer)


def as_root(graph: AnyGraph, checkpointer: Any) -> Pregel:
    """Any ways of being called that its class has of its own are left to the caller."""
    _intercept()
    settings = {"checkpointer": checkpointer}
    if private.DEFAULT_RECURSION_LIMIT != DEFAULT_RECURSION_LIMIT:  # It was 25 in 1.0.
        limit = {"recursion_limit": private.DEFAULT_RECURSION_LIMIT}
        settings["config"] = limit | dict(graph.config or {})
    return as_subgraph(graph).copy(settings).validate()


def compiled(source: Any) -> AnyGraph:
    graph = source.compile() if isinstance(source, StateGraph) else source
    if not isinstance(graph, TheirPregel):
        raise InvalidGraphError(f"Expected a graph that LangGraph built, not {type(graph)}.")
    return graph


def as_subgraph(graph: AnyGraph) -> Pregel:
    """Its nodes are converted once. Its settings may have been assigned to since."""
    converted: Pregel = vars(graph).get(_CONVERSION) or _convert_nodes(graph)
    vars(graph)[_CONVERSION] = converted
    own_cache = vars(graph).get("cache")  # A host may have made the attribute an owner's share.
    return converted.copy(
        {
            **{name: getattr(graph, name) for name in _SAME_SETTINGS.split()},
            "stream_transformers": private.setting(graph, "stream_transformers") or (),
            "name": graph.get_name(),
            "cache": None if own_cache is None else Cache(own_cache),
            "checkpointer": graph.checkpointer if isinstance(graph.checkpointer, bool) else None,
            "dialect": _DIALECT,
        }
    )


def _convert_nodes(graph: AnyGraph) -> Pregel:
    nodes = NodeConverter(graph, as_subgraph)
    if isinstance(graph, CompiledStateGraph):
        return convert_state_graph(graph, nodes, _DIALECT)
    return convert_channel_graph(graph, nodes)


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
    intercept_state_calls(as_subgraph)
    intercept_tool_calls()
