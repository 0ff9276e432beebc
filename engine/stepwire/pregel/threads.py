"""Reading and editing the threads of a graph, between its runs."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from stepwire.checkpoints.reader import ThreadReader
from stepwire.checkpoints.saver import BaseCheckpointSaver, Span
from stepwire.constants import ID_SEPARATOR, NS_SEPARATOR, Config
from stepwire.pregel.context import RunContext
from stepwire.pregel.edits import StateUpdate, edit_state
from stepwire.pregel.options import merge_configs
from stepwire.pregel.snapshots import StateSnapshot, read_history, read_state
from stepwire.pregel.structure import Structure
from stepwire.pregel.task_attempt import CURRENT
from stepwire.scheduling import (
    BLOCKING,
    AsyncioScheduler,
    Scheduler,
    in_copied_context,
    iterate,
    run_without_loop,
)
from stepwire.tracebacks import refusal

if TYPE_CHECKING:
    from stepwire.pregel.graph import Pregel


class ThreadAccess(Structure):
    def get_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        return run_without_loop(read_state(*self._locate(config, BLOCKING), subgraphs=subgraphs))

    async def aget_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        return await read_state(*self._locate(config, AsyncioScheduler()), subgraphs=subgraphs)

    def get_state_history(
        self,
        config: Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> Generator[StateSnapshot]:
        """The thread's checkpoints, of every branch, newest first."""
        return iterate(self._history(config, filter, before, limit, BLOCKING))

    def aget_state_history(
        self,
        config: Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[StateSnapshot]:
        return self._history(config, filter, before, limit, AsyncioScheduler())

    def update_state(
        self, config: Config, values: Any, as_node: str | None = None, task_id: str | None = None
    ) -> Config:
        """Write `values` as if `as_node` had returned them, by default the node that ran last."""
        return self.bulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    async def aupdate_state(
        self, config: Config, values: Any, as_node: str | None = None, task_id: str | None = None
    ) -> Config:
        return await self.abulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    def bulk_update_state(
        self, config: Config, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> Config:
        return run_without_loop(self._edit(config, supersteps, BLOCKING))

    async def abulk_update_state(
        self, config: Config, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> Config:
        return await self._edit(config, supersteps, AsyncioScheduler())

    def _history(
        self,
        config: Config,
        wanted: Mapping[str, Any] | None,
        before: Config | None,
        limit: int | None,
        scheduler: Scheduler,
    ) -> AsyncGenerator[StateSnapshot]:
        graph, thread, config = self._locate(config, scheduler)
        address = config["configurable"]
        named = address.get("checkpoint_id")
        span = Span(address.get("checkpoint_ns") or "", named, named, limit)
        before_id = before["configurable"]["checkpoint_id"] if before else None
        return read_history(graph, thread, span, wanted or {}, before_id)

    async def _edit(
        self, config: Config, supersteps: Sequence[Sequence[StateUpdate]], scheduler: Scheduler
    ) -> Config:
        graph, thread, config = self._locate(config, scheduler)

        async def edit() -> Config:
            CURRENT.set(None)
            host = graph.copy({"checkpointer": thread.saver, "store": self.store})
            return await edit_state(RunContext(host, config, {}, scheduler), thread, supersteps)

        return await in_copied_context(edit())

    def _locate(self, config: Config, scheduler: Scheduler) -> tuple[Pregel, ThreadReader, Config]:
        """The graph or subgraph that a config addresses, and its thread."""
        if not isinstance(self.checkpointer, BaseCheckpointSaver):
            raise ValueError("No checkpointer set: pass one to compile() to keep a thread's state.")
        config = merge_configs(self.config, config)
        address = config["configurable"]
        if address.get("thread_id") is None:
            raise ValueError('The config names no thread: pass {"configurable": {"thread_id": …}}.')
        graph = cast("Pregel", self)
        for part in (address.get("checkpoint_ns") or "").split(NS_SEPARATOR):
            if part and not part.isdigit():
                node = graph.nodes.get(part.partition(ID_SEPARATOR)[0])
                if node is None or node.subgraph is None:
                    raise refusal(ValueError(f"Subgraph {part!r} not found in {graph.name!r}."))
                graph = node.subgraph
        return graph, ThreadReader(self.checkpointer, str(address["thread_id"]), scheduler), config
