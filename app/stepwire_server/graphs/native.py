"""A graph on Stepwire's own engine."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from stepwire import (
    END,
    START,
    BinaryOperatorAggregate,
    CompiledStateGraph,
    Config,
    DeltaChannel,
    LastValue,
    Pregel,
    RunResult,
    StateGraph,
    StateSnapshot,
    StateUpdate,
)
from stepwire_server.graphs.context import ContextShape
from stepwire_server.graphs.served import GraphStorage, Invocation, ServedGraph
from stepwire_server.graphs.shape import InputShape, mark_reducers, name_by_key, shape_of


class NativeGraph(ServedGraph):
    def __init__(self, name: str, graph: Pregel) -> None:
        self.name = name
        self.node_names = frozenset(graph.nodes) - {START}
        self._graph = self.source = graph
        self.state_shape = self._shape(graph.stream_channels)
        self.input_shape = self._shape(graph.input_channels)
        self.context_shape = ContextShape(whole=graph.context_schema or Any)
        if isinstance(graph, CompiledStateGraph):
            builder = graph.builder
            taken = builder.schema(builder.input_schema)
            self.input_shape = replace(
                self._shape(taken.keys, taken.declared), aliases=taken.aliases
            )
            self.state_shape = self._shape(graph.stream_channels, builder.state_schema)

    async def run(self, storage: GraphStorage, invocation: Invocation) -> RunResult:
        return await self._runner(self._at(storage))(
            invocation.input,
            storage.run_config,
            *invocation.listeners,
            context=invocation.context,
            control=invocation.control,
            durability=invocation.durability,
            interrupt_before=invocation.interrupt_before,
            interrupt_after=invocation.interrupt_after,
            recovering=invocation.recovering,
            server_info=invocation.server_info,
            host_settles=True,
            winds_up=True,
        )

    async def state(self, storage: GraphStorage, *, subgraphs: bool = False) -> StateSnapshot:
        return await self._at(storage).aget_state(storage.config, subgraphs=subgraphs)

    async def history(
        self, storage: GraphStorage, limit: int, before: str | None
    ) -> list[StateSnapshot]:
        cursor = {"configurable": {"checkpoint_id": before}} if before else None
        states = self._at(storage).aget_state_history(storage.config, before=cursor, limit=limit)
        return [state async for state in states]

    async def edit(
        self, storage: GraphStorage, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> Config:
        return await self._at(storage).abulk_update_state(storage.config, supersteps)

    def drawing(self, xray: bool | int = False) -> Any:
        return self._graph.get_graph(xray=xray)

    def schemas(self) -> dict[str, Any]:
        graph = whole = self._graph
        if isinstance(graph, CompiledStateGraph):
            whole = StateGraph(graph.builder.state_schema).add_edge(START, END).compile()
        state = _output_schema(whole)
        mark_reducers(state, graph.channels, (BinaryOperatorAggregate, DeltaChannel))
        return {
            "input": graph.get_input_jsonschema(),
            "output": _output_schema(graph),
            "state": state,
            "context": graph.get_context_jsonschema(),
        }

    def _runner(self, graph: Pregel) -> Callable[..., Awaitable[RunResult]]:
        return graph.arun

    def _at(self, storage: GraphStorage) -> Pregel:
        return self._graph.copy({"checkpointer": storage.saver, "store": storage.store})

    def _shape(self, keys: str | Sequence[str], schema: Any = Any) -> InputShape:
        return shape_of(self._graph.channels, LastValue, keys, schema)


def _output_schema(graph: Pregel) -> dict[str, Any]:
    schema = graph.get_output_jsonschema()
    if not isinstance(graph, CompiledStateGraph):
        return schema
    return name_by_key(schema, graph.builder.schema(graph.builder.output_schema).aliases)
