"""Winds up the step in which a hosted thread was stopped, before new input abandons it.

LangGraph would drop the results that the thread's state shows. So they go into a checkpoint of
their own, with the open tool calls closed. `update_state` can't make it: that would also keep the
finished tasks' edges, and run routers.
"""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph import types as lg
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel, LastValue
from langgraph.checkpoint.base import CheckpointMetadata, CheckpointTuple
from langgraph.checkpoint.base.id import uuid6
from langgraph.constants import TASKS
from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel

from stepwire.hosting import StoredCheckpoint
from stepwire.messages import closed_histories
from stepwire_server.graphs.hosted.breakpoints import AnyGraph
from stepwire_server.graphs.hosted.checkpoint_format import as_tuple, header_of
from stepwire_server.graphs.hosted.checkpointer import Checkpointer

_STORED_AS_SHOWN = (LastValue, BinaryOperatorAggregate, DeltaChannel)


def may_be_stopped(graph: AnyGraph, stored: StoredCheckpoint) -> bool:
    """Rules out a thread that ran to its end, without reading its state."""
    header, metadata = header_of(stored)
    updated = header.get("updated_channels")
    if updated is None or metadata.get("source") != "loop" or stored.outcomes():
        return True
    return any(name == TASKS or name in graph.trigger_to_nodes for name in updated)


class WindingUp:
    """For one graph of a thread: the `root`, or a subgraph that keeps its state between calls."""

    def __init__(
        self, root: AnyGraph, graph: AnyGraph, thread_id: str, stored: StoredCheckpoint
    ) -> None:
        self._root, self._graph = root, graph
        self._saved: CheckpointTuple = as_tuple(thread_id, stored)
        self._metadata = header_of(stored)[1]
        self._latest: RunnableConfig = {
            "configurable": {"thread_id": thread_id, "checkpoint_ns": stored.ns}
        }

    async def save(self, saver: Checkpointer, input: Any, *, is_latest: bool) -> bool:
        """Make the checkpoint if there is anything to keep or close, and say whether there was."""
        shown = await self._with_results() if is_latest else None
        state = shown or await self._root.aget_state(self._saved.config)
        if not state.tasks:
            return False
        values, channels = self._by_channel(state), self._graph.channels
        plain = {key: values[key] for key in values if isinstance(channels[key], _STORED_AS_SHOWN)}
        closed = closed_histories(plain, input)
        written: dict[str, list[Any]] = {}
        for _, key, value in self._saved.pending_writes or ():
            if key in plain or (shown and key in values):
                written.setdefault(key, []).append(value)
        if not (closed or (shown and written)):
            return False
        kept = {
            key: plain[key] if key in plain else self._updated(key, writes)
            for key, writes in written.items()
        }
        await self._put(saver, kept | closed)
        return True

    async def _with_results(self) -> lg.StateSnapshot | None:
        """The state with its finished tasks' writes, unless a reducer or its model refuses them."""
        with suppress(Exception):
            state = await self._root.aget_state(self._latest)
            if isinstance(self._graph, CompiledStateGraph):
                schema = self._graph.builder.state_schema
                if isinstance(schema, type) and issubclass(schema, BaseModel):
                    schema.model_validate(state.values, by_name=True)
            return state
        return None

    def _by_channel(self, state: lg.StateSnapshot) -> dict[str, Any]:
        keys = self._graph.stream_channels_asis
        return {keys: state.values} if isinstance(keys, str) else dict(state.values)

    def _updated(self, key: str, writes: list[Any]) -> Any:
        """What any other kind of channel stores after these writes."""
        declared, stored = self._graph.channels[key], self._saved.checkpoint["channel_values"]
        channel = declared.from_checkpoint(stored[key]) if key in stored else declared.copy()  # type: ignore[union-attr]
        channel.update(writes)
        return channel.checkpoint()

    async def _put(self, saver: Checkpointer, values: dict[str, Any]) -> None:
        checkpoint, step = self._saved.checkpoint, self._metadata["step"] + 1
        versions = checkpoint["channel_versions"]
        changed = dict.fromkeys(values, int(max(versions.values())) + 1)
        checkpoint["id"] = str(uuid6(clock_seq=step))
        checkpoint["ts"] = datetime.now(UTC).isoformat()
        checkpoint["channel_values"] |= values
        checkpoint["channel_versions"] = {**versions, **changed}
        checkpoint["updated_channels"] = None
        metadata = cast(CheckpointMetadata, self._metadata | {"source": "update", "step": step})
        await saver.aput(self._saved.config, checkpoint, metadata, {**changed})
