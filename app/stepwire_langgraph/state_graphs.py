"""Compiles a LangGraph `StateGraph` again, on the engine.

The edges are read from the compiled graph, since its builder may have been changed after `compile`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from langgraph.channels import LastValueAfterFinish
from langgraph.graph.state import CompiledStateGraph as TheirStateGraph

from stepwire import START, CompiledStateGraph, StateGraph
from stepwire.graph.blueprint import Branch, NodeSpec
from stepwire.graph.schemas import Schema
from stepwire.spec.actions import Action
from stepwire.spec.graph import Dialect
from stepwire.spec.triggers import edge_trigger, is_trigger, join_trigger, sources_of, target_of
from stepwire_langgraph import private
from stepwire_langgraph.actions import action_of, router_of
from stepwire_langgraph.channels import giving_ids, our_channel
from stepwire_langgraph.nodes import NodeConverter
from stepwire_langgraph.values import our_result

AnyStateGraph = TheirStateGraph[Any, Any, Any, Any]

_NOTHING = Action(None)


def convert_state_graph(
    graph: AnyStateGraph, nodes: NodeConverter, dialect: Dialect
) -> CompiledStateGraph:
    builder = _Builder(graph)
    for name, node in graph.nodes.items():
        if name != START and not private.setting(node, "is_error_handler"):
            builder.copy_node(name, node, nodes)
        builder.copy_edges(name, node)
    compiled = CompiledStateGraph(
        builder, name=graph.get_name(), message_form="langchain", dialect=dialect
    )
    for name, ours in compiled.spec.nodes.items():
        if name != START:
            nodes.complete(ours, graph.nodes[name])
        for part in filter(None, (ours, ours.handler)):
            part.write = giving_ids(_converting(part.write), graph.channels)
        # The wiring has judged by their wrappers whether the routers can block.
        ours.routers = tuple(
            router._replace(write=_converting(router.write), action=branch.action)
            for router, branch in zip(
                ours.routers, builder.branches.get(name, {}).values(), strict=True
            )
        )
    tables = compiled.spec.tables
    tables.command_writes = giving_ids(tables.command_writes, graph.channels)
    # LangGraph builds the state's model only for a node that takes it, so a last node may write
    # what the model would reject.
    tables.validates_before = frozenset(
        trigger
        for name, node in builder.nodes.items()
        if node.schema.declared is builder.state_schema
        for trigger in compiled.spec.nodes[name].triggers
    )
    return compiled


class _Builder(StateGraph):
    def __init__(self, graph: AnyStateGraph) -> None:
        self._graph, theirs = graph, graph.builder
        super().__init__(
            theirs.state_schema,
            graph.context_schema,
            input_schema=theirs.input_schema,
            output_schema=theirs.output_schema,
        )
        for declared, keys in theirs.schemas.items():
            if graph.channels.keys() >= keys.keys():
                self.schema(declared)

    def read_schema(self, declared: Any) -> Schema:
        keys = self._graph.builder.schemas[declared]
        return Schema(declared, {key: our_channel(key, self._graph.channels[key]) for key in keys})

    def copy_node(self, name: str, node: private.PregelNode, nodes: NodeConverter) -> None:
        declared = self._graph.builder.nodes.get(name)
        if declared is None:
            raise private.unsupported(f"its node {name!r} was not added through its builder")
        ends = declared.ends or ()
        self.nodes[name] = NodeSpec(
            next(iter(nodes.actions(node)), _NOTHING),
            self.schema(declared.input_schema),
            nodes.policies(name, node)._replace(error_handler=self._handler(node, nodes)),
            isinstance(self._graph.channels[edge_trigger(name)], LastValueAfterFinish),
            node.metadata or {},
            ends if isinstance(ends, dict) else dict.fromkeys(ends),
        )
        for sources, end in self._graph.builder.waiting_edges:
            if end == name and join_trigger(sources, end) in node.triggers:
                self.waiting_edges.add((sources, end))

    def copy_edges(self, name: str, node: private.PregelNode) -> None:
        """The first of a node's writers writes its update. Each other follows an edge."""
        for index, writer in enumerate(node.writers[1:]):
            if branch := private.branch_of(writer):
                schema = self.schema(branch.input_schema) if branch.input_schema else None
                routers = self.branches.setdefault(name, {})
                routers[str(index)] = Branch(router_of(branch.path, self.keys), schema, branch.ends)
            elif trigger := _trigger_of(writer):
                if not sources_of(trigger):
                    self.edges.add((name, target_of(trigger)))
            else:
                raise private.unsupported(f"its node {name!r} has the writer {writer!r:.80}")

    def _handler(self, node: private.PregelNode, nodes: NodeConverter) -> _Handler | None:
        """A node's own error handler. The graph's goes into the defaults, as do their policies."""
        name = private.setting(node, "error_handler_node")
        if name is None:
            return None
        theirs = self._graph.nodes[name]
        handler, is_default = _Handler(action_of(theirs.bound)), name == private.DEFAULT_HANDLER
        default = handler if is_default else self.defaults.error_handler
        self.defaults = nodes.policies(name, theirs)._replace(cache=None, error_handler=default)
        return None if is_default else handler


class _Handler:
    def __init__(self, action: Action) -> None:
        self._action = action

    def as_action(self) -> Action:
        return self._action


def _trigger_of(writer: Any) -> str | None:
    entries = writer.writes if isinstance(writer, private.ChannelWrite) else ()
    if len(entries) == 1 and isinstance(entries[0], private.ChannelWriteEntry):
        return entries[0].channel if is_trigger(entries[0].channel) else None
    return None


def _converting(write: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda result: write(our_result(result))
