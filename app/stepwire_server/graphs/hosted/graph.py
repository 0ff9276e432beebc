"""A graph on LangGraph's engine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langgraph import types as lg
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel, LastValue
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel

from stepwire import CheckpointNotFoundError, Config, RunResult, StateSnapshot, StateUpdate
from stepwire.hosting import AsyncioScheduler, schema_of_channels, schema_of_type
from stepwire_server.errors import RequestError
from stepwire_server.graphs.context import ContextShape
from stepwire_server.graphs.hosted import translation
from stepwire_server.graphs.hosted.breakpoints import AnyGraph, Breakpoints
from stepwire_server.graphs.hosted.checkpoint_format import config_of
from stepwire_server.graphs.hosted.checkpointer import Checkpointer
from stepwire_server.graphs.hosted.questions import asked_again
from stepwire_server.graphs.hosted.run import HostedRun
from stepwire_server.graphs.hosted.run_checkpointer import ResumeMarks
from stepwire_server.graphs.hosted.store import Store
from stepwire_server.graphs.served import GraphStorage, Invocation, ServedGraph
from stepwire_server.graphs.shape import InputShape, mark_reducers, shape_of


def host(name: str, source: Any) -> HostedGraph | None:
    """The served form of a graph or a builder of LangGraph's, or None for anything else."""
    graph = source.compile() if isinstance(source, StateGraph) else source
    return HostedGraph(name, graph) if isinstance(graph, Pregel) else None


class HostedGraph(ServedGraph):
    engine = "langgraph"

    def __init__(self, name: str, graph: AnyGraph) -> None:
        self.name = name
        self.node_names = frozenset(graph.nodes) - {START}
        self._graph = graph
        self._breakpoints = Breakpoints.of(graph)
        self.state_shape = self._shape(graph.stream_channels_asis)
        self.input_shape = self._shape(graph.input_channels)
        self.context_shape = ContextShape(whole=graph.context_schema or Any)
        if isinstance(graph, CompiledStateGraph):
            builder = graph.builder
            self.input_shape = self._schema_shape(builder, builder.input_schema)
            self.state_shape = self._shape(graph.stream_channels_asis, builder.state_schema)

    async def run(self, storage: GraphStorage, invocation: Invocation) -> RunResult:
        if invocation.context is None:
            invocation = replace(invocation, context=self.context_shape.context_keys.fitted({}))
        return await HostedRun(self._graph, self._breakpoints, storage, invocation).complete()

    async def state(self, storage: GraphStorage, *, subgraphs: bool = False) -> StateSnapshot:
        saver, config = Checkpointer(storage.saver), translation.their_config(storage.config)
        address = config["configurable"]
        read = partial(self._at(storage, saver).aget_state, subgraphs=subgraphs)
        try:
            state = await read(config)
        except RequestError:
            raise
        except Exception:
            # LangGraph applies the writes of a step that failed, even those that a reducer
            # refused. It leaves them out at a checkpoint that is named.
            head = await saver.read(AsyncioScheduler(), config)
            if head is None or address.get("checkpoint_id"):
                raise
            state = await read(config_of(address["thread_id"], head.ns, head.checkpoint.id))
        if named := address.get("checkpoint_id"):
            if state.metadata is None:
                raise CheckpointNotFoundError(
                    f"Thread {address['thread_id']!r} has no checkpoint {named!r}. "
                    "Its history lists those that it has."
                )
        elif state.interrupts:
            root = {"thread_id": address["thread_id"]}
            head = await saver.read(AsyncioScheduler(), {"configurable": root})
            return translation.our_snapshot(state, ResumeMarks.of(head).answered)
        return translation.our_snapshot(state)

    async def history(
        self, storage: GraphStorage, limit: int, before: str | None
    ) -> list[StateSnapshot]:
        states = self._at(storage).aget_state_history(
            translation.their_config(storage.config),
            before={"configurable": {"checkpoint_id": before}} if before else None,
            limit=limit,
        )
        return [translation.our_snapshot(state) async for state in states]

    async def edit(
        self, storage: GraphStorage, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> Config:
        # This refuses an unknown checkpoint, and LangGraph doesn't.
        before = await self.state(storage)
        theirs = [[lg.StateUpdate(*update) for update in step] for step in supersteps]
        saver = Checkpointer(storage.saver)
        graph = self._at(storage, saver)
        made = await graph.abulk_update_state(translation.their_config(storage.config), theirs)
        stood_in_for = {update.as_node for step in supersteps for update in step}
        asking = [
            task for task in before.tasks if task.interrupts and task.name not in stood_in_for
        ]
        if asking:
            for task_id, write in asked_again(asking, (await graph.aget_state(made)).tasks):
                await saver.aput_writes(made, [write], task_id)
        return translation.address_only(made)

    def drawing(self, xray: bool | int = False) -> Any:
        return self._graph.get_graph(xray=xray)

    def schemas(self) -> dict[str, Any]:
        graph = self._graph
        if isinstance(graph, CompiledStateGraph):
            builder = graph.builder
            types = builder.input_schema, builder.output_schema, builder.state_schema
            input, output, state = map(schema_of_type, types)
        else:
            channels: Any = graph.channels
            keys = graph.input_channels, graph.output_channels, graph.stream_channels_asis
            input, output, state = (
                schema_of_channels(channels, names, self.name) for names in keys
            )
        mark_reducers(state, graph.channels, (BinaryOperatorAggregate, DeltaChannel))
        context = schema_of_type(graph.context_schema) if graph.context_schema else None
        return {"input": input, "output": output, "state": state, "context": context}

    def _at(self, storage: GraphStorage, saver: Checkpointer | None = None) -> AnyGraph:
        saver = saver or Checkpointer(storage.saver)
        return self._graph.copy({"checkpointer": saver, "store": Store(storage.store)})

    def _schema_shape(self, builder: StateGraph[Any, Any, Any, Any], schema: Any) -> InputShape:
        keys = list(builder.schemas[schema])
        return InputShape() if keys == ["__root__"] else self._shape(keys, schema)

    def _shape(self, keys: str | Sequence[str], schema: Any = Any) -> InputShape:
        return shape_of(self._graph.channels, LastValue, keys, schema)
