"""What a node of LangGraph's is on the engine, whichever kind of graph it is in."""

from __future__ import annotations

from collections.abc import Callable
from inspect import getattr_static
from typing import Any, TypeAlias

from langgraph.constants import TAG_HIDDEN
from langgraph.pregel import Pregel as TheirPregel

from stepwire import Pregel
from stepwire.graph.blueprint import Policies
from stepwire.spec.actions import Action, referenced
from stepwire.spec.nodes import PregelNode
from stepwire_langgraph import private
from stepwire_langgraph.actions import action_of, steps_of
from stepwire_langgraph.caches import our_cache_policy
from stepwire_langgraph.errors import our_retries
from stepwire_langgraph.values import our_timeout, our_trace_policy

AnyGraph: TypeAlias = TheirPregel[Any, Any, Any, Any]


class NodeConverter:
    """Converts the nodes of one graph. `convert` is for the subgraphs that they hold."""

    def __init__(self, graph: AnyGraph, convert: Callable[[AnyGraph], Pregel]) -> None:
        self._graph = graph
        self._convert = convert
        self._subgraphs: dict[AnyGraph, Pregel] = {}

    def actions(self, node: private.PregelNode) -> tuple[Action, ...]:
        return tuple(
            self._subgraph(step).as_action() if _is_plain_graph(step) else action_of(step)
            for step in steps_of(node.bound)
        )

    def policies(self, name: str, node: private.PregelNode) -> Policies:
        graph = self._graph
        return Policies(
            our_retries(node.retry_policy or graph.retry_policy),
            our_cache_policy(node.cache_policy or graph.cache_policy, node, name),
            our_timeout(private.setting(node, "timeout")),
        )

    def complete(self, ours: PregelNode, theirs: private.PregelNode) -> None:
        """Give a node what a builder has no argument for."""
        ours.actions = self.actions(theirs)
        ours.tags = tuple(theirs.tags or ())
        ours.hidden = TAG_HIDDEN in ours.tags
        ours.trace = our_trace_policy(private.setting(theirs, "trace_policy"))
        declared = next(iter(theirs.subgraphs), None)
        ours.subgraph = self._subgraph(declared) if isinstance(declared, TheirPregel) else None
        ours.calls_tasks = ours.is_entrypoint or any(
            isinstance(value, private.TaskFunction)
            for action in ours.actions
            for value in referenced(action.source)
        )

    def _subgraph(self, graph: Any) -> Pregel:
        if graph not in self._subgraphs:
            self._subgraphs[graph] = self._convert(graph)
        return self._subgraphs[graph]


def _is_plain_graph(runnable: Any) -> bool:
    """A subclass that has its own way to be called must be called that way."""
    return isinstance(runnable, TheirPregel) and not overrides(
        runnable, "invoke", "ainvoke", "stream", "astream"
    )


def overrides(graph: object, *methods: str) -> bool:
    """Whether a graph, or a class of graphs, has its own form of any of these methods."""
    return any(getattr_static(graph, name) is not vars(TheirPregel)[name] for name in methods)
