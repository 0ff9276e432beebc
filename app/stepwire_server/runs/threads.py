"""Threads: finding them, reading and editing their state, and deleting them."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from stepwire import START, CheckpointNotFoundError, CodecError, Config, StateSnapshot, StateUpdate
from stepwire_server.errors import Conflict, Invalid, NotFound, RequestError
from stepwire_server.graphs.served import GraphStorage, ServedGraph
from stepwire_server.json_text import dumps
from stepwire_server.model import Caller, Rest, Thread, address_of, new_id
from stepwire_server.runs import lifecycle, validation
from stepwire_server.runs.parts import Parts
from stepwire_server.runs.savers import DraftSaver, ThreadSaver
from stepwire_server.storage.paging import Page
from stepwire_server.storage.thread_queries import (
    ThreadFilter,
    count_threads,
    get_thread,
    list_threads,
)
from stepwire_server.storage.transaction import Transaction

_STATES_AT_A_TIME = 32
_EDIT_ADVICE = "Its state can be edited once that run has ended."


def no_such_thread(thread_id: str) -> NotFound:
    return NotFound("thread_not_found", f"There is no thread {thread_id!r}.")


class Threads:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._storage = parts.storage

    async def get(self, caller: Caller, thread_id: str) -> Thread:
        read = partial(get_thread, owner=caller.identity, thread_id=thread_id)
        if validation.is_thread_id(thread_id) and (
            thread := await self._storage.database.read(read)
        ):
            return thread
        raise no_such_thread(thread_id)

    async def search(self, caller: Caller, wanted: ThreadFilter, page: Page) -> list[Thread]:
        read = partial(list_threads, owner=caller.identity, wanted=_checked(wanted), page=page)
        return await self._storage.database.read(read)

    async def count(self, caller: Caller, wanted: ThreadFilter) -> int:
        read = partial(count_threads, owner=caller.identity, wanted=_checked(wanted))
        return await self._storage.database.read(read)

    async def create(
        self, caller: Caller, thread_id: str | None, metadata: Mapping[str, Any], *, exist_ok: bool
    ) -> Thread:
        if thread_id is not None:
            validation.check_thread_id(thread_id)
        address = address_of(caller.identity, thread_id or new_id())

        def create(tx: Transaction) -> Thread:
            if thread := tx.thread(address):
                if not exist_ok:
                    raise Conflict("thread_exists", f"There already is a thread {thread_id!r}.")
                return thread
            thread = Thread(owner=caller.identity, address=address)
            lifecycle.merge_metadata(tx, thread, metadata)
            tx.add_thread(thread)
            return thread

        return await self._storage.committer.change(create, address if thread_id else None)

    async def merge_metadata(self, thread: Thread, metadata: Mapping[str, Any]) -> Thread:
        def merge(tx: Transaction) -> Thread:
            current = _current(tx, thread)
            lifecycle.merge_metadata(tx, current, metadata)
            return current

        return await self._storage.committer.change(merge, thread.key)

    async def delete(self, thread: Thread) -> None:
        """A run that is executing on it is stopped, and can write nothing more."""
        await self._storage.committer.change(
            lambda tx: tx.delete_thread(_current(tx, thread)), thread.key
        )

    def graph_of(self, thread: Thread) -> ServedGraph:
        if thread.graph is None:
            raise Conflict("thread_empty", f"Thread {thread.id!r} has had no run yet. Post one.")
        return self._parts.graph_for(thread, thread.graph)

    async def state(
        self,
        thread: Thread,
        checkpoint_id: str | None = None,
        ns: str = "",
        *,
        subgraphs: bool = False,
    ) -> StateSnapshot:
        place = self._place(thread, checkpoint_id, ns)
        if thread.graph is None and checkpoint_id is None:
            return StateSnapshot({}, (), place.config, None, None, None, (), ())
        with _as_refusals():
            return await self.graph_of(thread).state(place, subgraphs=subgraphs)

    async def history(
        self,
        thread: Thread,
        limit: int,
        before: str | None = None,
        ns: str = "",
        metadata: Mapping[str, Any] | None = None,
    ) -> AsyncGenerator[StateSnapshot]:
        """Checkpoints of every branch, newest first. Only a few are in memory at a time."""
        _check_names(before or "")
        place = self._place(thread, None, ns)
        while thread.graph and limit:
            wanted = min(limit, _STATES_AT_A_TIME)
            with _as_refusals():
                states = await self.graph_of(thread).history(place, wanted, before, metadata)
            for state in states:
                yield state
            if len(states) < wanted:
                return
            limit, before = limit - wanted, states[-1].config["configurable"]["checkpoint_id"]

    async def edit(
        self,
        thread: Thread,
        supersteps: Sequence[Sequence[StateUpdate]],
        checkpoint_id: str | None = None,
        ns: str = "",
        graph_name: str | None = None,
    ) -> Config:
        """Write updates as if nodes had. `graph_name` is for a thread that has had no run."""
        lifecycle.refuse_if_busy(thread, _EDIT_ADVICE)
        graph = (
            self._parts.graph(graph_name)
            if graph_name and not thread.graph
            else self.graph_of(thread)
        )
        if not ns:
            _check_updates(graph, [update for step in supersteps for update in step])
        draft = DraftSaver(self._storage, thread)
        place = replace(self._place(thread, checkpoint_id, ns), saver=draft)
        with _as_refusals("The update can't be applied"):
            config = await graph.edit(place, supersteps)
            after = await graph.state(replace(place, config=_config(thread, None, "")))

        def store(tx: Transaction) -> None:
            current = _current(tx, thread)
            lifecycle.refuse_if_busy(current, _EDIT_ADVICE)
            lifecycle.refuse_if_changed(current, thread)
            current.epoch += 1
            current.graph, current.engine = graph.name, graph.engine
            tx.add_records(current, draft.records)
            lifecycle.edited(tx, current, _rest_after(current, after), dumps(after.interrupts))

        await self._storage.committer.change(store, thread.key)
        return config

    def _place(self, thread: Thread, checkpoint_id: str | None, ns: str) -> GraphStorage:
        _check_names(checkpoint_id or "", ns)
        saver = ThreadSaver(self._storage, thread)
        return GraphStorage(
            saver, self._storage.store(thread.owner), _config(thread, checkpoint_id, ns)
        )


def _checked(wanted: ThreadFilter) -> ThreadFilter:
    """Without the names that no thread can have, and that the database might refuse."""
    validation.check_metadata_filter(wanted.metadata)
    if not validation.is_storable(wanted.graph or ""):
        return ThreadFilter(ids=())
    return replace(wanted, ids=wanted.ids and list(filter(validation.is_thread_id, wanted.ids)))


def _config(thread: Thread, checkpoint_id: str | None, ns: str) -> Config:
    named = {"checkpoint_id": checkpoint_id} if checkpoint_id else {}
    return {"configurable": {"thread_id": thread.id, "checkpoint_ns": ns, **named}}


def _current(tx: Transaction, thread: Thread) -> Thread:
    current = tx.thread(thread.key)
    if current is None:
        raise no_such_thread(thread.id)
    return current


def _check_names(*names: str) -> None:
    if not all(map(validation.is_storable, names)):
        raise NotFound("checkpoint_not_found", "No checkpoint has such an id or namespace.")


def _check_updates(graph: ServedGraph, updates: Sequence[StateUpdate]) -> None:
    for values, as_node, _ in updates:
        if values is not None:
            graph.state_shape.check(values, "values")
        if as_node not in (None, START, "__end__", "__input__", "__copy__"):
            validation.check_nodes(graph, "as_node", [as_node])


def _rest_after(thread: Thread, state: StateSnapshot) -> Rest:
    if not state.tasks:
        return "idle"
    return "interrupted" if thread.rest == "idle" or not thread.resumable else thread.rest


@contextmanager
def _as_refusals(otherwise: str = "The state can't be read") -> Iterator[None]:
    """Reducers, routers and validators are the user's code, and may raise anything."""
    try:
        yield
    except RequestError:
        raise
    except CheckpointNotFoundError as error:
        raise NotFound("checkpoint_not_found", str(error)) from error
    except CodecError as error:
        raise Conflict("unreadable_state", str(error)) from error
    except Exception as error:
        raise Invalid("invalid_request", f"{otherwise}: {type(error).__name__}: {error}") from error
