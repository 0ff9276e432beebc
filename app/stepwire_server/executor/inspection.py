"""Answers the server's questions about graphs and threads, which take the project's code."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from stepwire import (
    CheckpointNotFoundError,
    CodecError,
    Config,
    PregelTask,
    RecentStates,
    Record,
    StateSnapshot,
    StateUpdate,
)
from stepwire.hosting import AsyncioScheduler, ThreadReader
from stepwire_server.errors import Conflict, Invalid, NotFound, RequestError
from stepwire_server.executor import calls
from stepwire_server.executor.calls import CheckpointRef, Edit, StateView, TaskView, ThreadRef
from stepwire_server.executor.failures import is_users_fault
from stepwire_server.executor.link import Link
from stepwire_server.executor.migration import converted_records
from stepwire_server.executor.pruning import Pruner
from stepwire_server.executor.savers import DraftSaver, ThreadSaver
from stepwire_server.executor.store import Stores
from stepwire_server.graphs.caches import keep_caches_to
from stepwire_server.graphs.info import CHECKPOINT_KEYS, find_graph
from stepwire_server.graphs.served import GraphStorage, ServedGraph, plain_name
from stepwire_server.json_text import dumps


class Inspector:
    def __init__(
        self, graphs: Mapping[str, ServedGraph], link: Link, recent: RecentStates, stores: Stores
    ) -> None:
        self._graphs = graphs
        self._link = link
        self._recent = recent
        self._stores = stores

    def check(self, request: calls.CheckValues) -> None:
        graph = find_graph(self._graphs, request.graph)
        for field, shape, value in request.values:
            if shape == "context":
                graph.context_shape.check(value, field, coerced=True)
            else:
                (graph.input_shape if shape == "input" else graph.state_shape).check(value, field)

    def describe(self, request: calls.DescribeGraph) -> bytes:
        graph = find_graph(self._graphs, request.graph)
        if request.part == "schemas":
            return dumps(graph.schemas())
        drawing = graph.drawing(request.xray)
        return dumps(drawing.to_json() if request.part == "drawing" else _outline(drawing))

    async def state(self, request: calls.ReadState) -> StateView:
        graph = find_graph(self._graphs, request.thread.graph)
        storage = self._storage(request.thread, request.checkpoint_id, request.ns)
        with _as_request_errors():
            return _view(await graph.state(storage, subgraphs=request.subgraphs))

    async def history(self, request: calls.ReadHistory) -> list[StateView]:
        graph = find_graph(self._graphs, request.thread.graph)
        storage = self._storage(request.thread, None, request.ns)
        with _as_request_errors():
            states = await graph.history(storage, request.limit, request.before)
        return list(map(_view, states))

    async def edit(self, request: calls.EditState) -> Edit:
        thread = request.thread
        graph = find_graph(self._graphs, thread.graph)
        draft = DraftSaver(self._link, self._recent, thread)
        storage = replace(self._storage(thread, request.checkpoint_id, request.ns), saver=draft)
        supersteps = [[StateUpdate(*update) for update in step] for step in request.supersteps]
        keep_caches_to(thread.owner)  # A router may call a graph.
        with _as_request_errors("The update can't be applied"):
            made = await graph.edit(storage, supersteps)
            after = await graph.state(replace(storage, config=_config(thread, None, "")))
        return Edit(_checkpoint(made), draft.records, bool(after.tasks), dumps(after.interrupts))

    async def prune(self, request: calls.PruneThread) -> list[Record]:
        saver = ThreadSaver(self._link, self._recent, request.thread)
        with _as_request_errors():
            reader = ThreadReader(saver, request.thread.id, AsyncioScheduler())
            return await Pruner(reader, request).records()

    async def convert(self, request: calls.ConvertThread) -> list[Record]:
        graph = find_graph(self._graphs, request.graph)
        with _as_request_errors("The thread can't be converted"):
            return await asyncio.to_thread(converted_records, graph, request)

    async def use_store(self, request: calls.UseStore) -> bytes:
        with _as_invalid():
            (result,) = await self._stores.of(request.owner).abatch([request.op])
        return dumps(result)

    async def search_store(self, request: calls.SearchStore) -> calls.SearchPart:
        with _as_invalid():
            return await self._stores.of(request.owner).search_part(request)

    def _storage(self, thread: ThreadRef, checkpoint_id: str | None, ns: str) -> GraphStorage:
        return GraphStorage(
            ThreadSaver(self._link, self._recent, thread),
            self._stores.of(thread.owner),
            _config(thread, checkpoint_id, ns),
        )


def _config(thread: ThreadRef, checkpoint_id: str | None, ns: str) -> Config:
    named = {"checkpoint_id": checkpoint_id} if checkpoint_id else {}
    return {"configurable": {"thread_id": thread.id, "checkpoint_ns": ns, **named}}


def _outline(drawing: Any) -> dict[str, Any]:
    return {
        "nodes": [{"id": node.id, "name": node.name} for node in drawing.nodes.values()],
        "edges": [
            {
                "source": edge.source,
                "target": edge.target,
                "conditional": edge.conditional,
                "label": None if edge.data is None else str(edge.data),
            }
            for edge in drawing.edges
        ],
        "mermaid": drawing.draw_mermaid(),
    }


def _view(state: StateSnapshot) -> StateView:
    return StateView(
        checkpoint=_checkpoint(state.config),
        parent=_checkpoint(state.parent_config) if state.parent_config else None,
        created_at=state.created_at,
        values=dumps(state.values),
        metadata=dumps(state.metadata),
        next=list(map(plain_name, state.next)),
        tasks=list(map(_task_view, state.tasks)),
        interrupts=dumps(state.interrupts),
    )


def _task_view(task: PregelTask) -> TaskView:
    below = task.state
    config = below.config if isinstance(below, StateSnapshot) else below
    return TaskView(
        id=task.id,
        name=plain_name(task.name),
        path=dumps(task.path),
        error=task.error,
        interrupts=dumps(task.interrupts),
        result=dumps(task.result),
        checkpoint=_checkpoint(config) if config else None,
        state=_view(below) if isinstance(below, StateSnapshot) else None,
    )


def _checkpoint(config: Config) -> CheckpointRef:
    named = config["configurable"]
    return {key: named[key] for key in ("thread_id", *CHECKPOINT_KEYS) if key in named}


@contextmanager
def _as_invalid() -> Iterator[None]:
    try:
        yield
    except ValueError as error:  # A bad namespace, key or filter.
        raise Invalid("invalid_request", str(error)) from None


@contextmanager
def _as_request_errors(otherwise: str = "The state can't be read") -> Iterator[None]:
    """Reducers, routers and validators are the user's code, and may raise anything.

    A bug of our own is left as it is, for the channel to log and the client to get a 500.
    """
    try:
        yield
    except RequestError:
        raise
    except CheckpointNotFoundError as error:
        raise NotFound("checkpoint_not_found", str(error)) from error
    except CodecError as error:
        raise Conflict("unreadable_state", str(error)) from error
    except Exception as error:
        if not is_users_fault(error):
            raise
        raise Invalid("invalid_request", f"{otherwise}: {type(error).__name__}: {error}") from error
