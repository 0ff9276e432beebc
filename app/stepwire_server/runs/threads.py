"""Threads: finding them, reading and editing their state, and deleting them."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from stepwire import StateUpdate
from stepwire_server.errors import Conflict, NotFound
from stepwire_server.executor.calls import (
    CheckpointRef,
    Edit,
    EditState,
    ReadHistory,
    ReadState,
    Request,
    StateView,
    ThreadRef,
)
from stepwire_server.graphs.info import GraphInfo
from stepwire_server.model import ENGINE, Caller, Rest, Thread, ThreadTtl, address_of, new_id
from stepwire_server.pool.executors import Executors
from stepwire_server.runs import lifecycle, validation
from stepwire_server.runs.graphs import GraphRegistry
from stepwire_server.runs.history import read_history
from stepwire_server.runs.migration import Migration
from stepwire_server.storage.expiry import own_ttl
from stepwire_server.storage.paging import Page
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.thread_queries import (
    ThreadFilter,
    count_threads,
    get_thread,
    list_threads,
)
from stepwire_server.storage.transaction import Transaction

T = TypeVar("T")

_THREADS_AT_A_TIME = 50
_READS_AT_A_TIME = 4
"""Of one owner's states. Each takes several times its state's size while it lasts."""
_EDIT_ADVICE = "Its state can be edited once that run has ended."


def no_such_thread(thread_id: str) -> NotFound:
    return NotFound("thread_not_found", f"There is no thread {thread_id!r}.")


class Threads:
    def __init__(self, storage: Storage, graphs: GraphRegistry, executors: Executors) -> None:
        self.graphs = graphs
        self._storage = storage
        self._executors = executors
        self.migration = Migration(storage, executors)
        self._reads: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def get(self, caller: Caller, thread_id: str) -> Thread:
        read = partial(get_thread, owner=caller.identity, thread_id=thread_id)
        if validation.is_thread_id(thread_id) and (
            thread := await self._storage.database.read(read)
        ):
            return thread
        raise no_such_thread(thread_id)

    async def search(
        self, caller: Caller, wanted: ThreadFilter, page: Page
    ) -> AsyncGenerator[Thread]:
        """A few are read at a time, if their order is one that no change to them can upset."""
        wanted = _checked(wanted)
        step = _THREADS_AT_A_TIME if wanted.order == "key" and wanted.descending else page.limit
        for part in page.parts(step):
            read = partial(list_threads, owner=caller.identity, wanted=wanted, page=part)
            threads = await self._storage.database.read(read)
            for thread in threads:
                yield thread
            if len(threads) < part.limit:
                return
            wanted = replace(wanted, before=threads[-1].key)

    async def count(self, caller: Caller, wanted: ThreadFilter) -> int:
        read = partial(count_threads, owner=caller.identity, wanted=_checked(wanted))
        return await self._storage.database.read(read)

    async def create(
        self,
        caller: Caller,
        thread_id: str | None,
        metadata: Mapping[str, Any],
        ttl: ThreadTtl | None = None,
    ) -> Thread:
        if thread_id is not None:
            validation.check_thread_id(thread_id)
        address = address_of(caller.identity, thread_id or new_id())

        def create(tx: Transaction) -> Thread:
            if tx.thread(address):
                raise Conflict("thread_exists", f"There already is a thread {thread_id!r}.")
            thread = Thread(owner=caller.identity, address=address)
            lifecycle.merge_metadata(tx, thread, metadata)
            tx.add_thread(thread)
            lifecycle.set_ttl(tx, thread, ttl)
            return thread

        return await self._storage.committer.change(create, address if thread_id else None)

    async def update(
        self, thread: Thread, metadata: Mapping[str, Any], ttl: ThreadTtl | None
    ) -> Thread:
        """The metadata is merged into the thread's."""

        def merge(tx: Transaction) -> Thread:
            current = _current(tx, thread)
            lifecycle.merge_metadata(tx, current, metadata)
            lifecycle.set_ttl(tx, current, ttl)
            return current

        return await self._storage.committer.change(merge, thread.key)

    async def ttl_of(self, thread: Thread) -> ThreadTtl | None:
        own = await self._storage.database.read(partial(own_ttl, thread_key=thread.key))
        return own or self._executors.memory.checkpointer_ttl.default

    async def delete(self, thread: Thread) -> None:
        """A run that is executing on it is stopped, and can write nothing more."""
        await self._storage.committer.change(
            lambda tx: tx.delete_thread(_current(tx, thread)), thread.key
        )

    def graph_of(self, thread: Thread) -> GraphInfo:
        if thread.graph is None:
            raise Conflict("thread_empty", f"Thread {thread.id!r} has had no run yet. Post one.")
        return self.graphs.for_thread(thread, thread.graph)

    async def state(
        self,
        thread: Thread,
        checkpoint_id: str | None = None,
        ns: str = "",
        *,
        subgraphs: bool = False,
    ) -> StateView:
        _check_names(checkpoint_id or "", ns)
        if thread.graph is None and checkpoint_id is None:
            return StateView({"thread_id": thread.id, "checkpoint_ns": ns})
        ref = await self._ref(thread, self.graph_of(thread))
        return await self._read(thread, ReadState(ref, checkpoint_id, ns, subgraphs))

    def history(
        self,
        thread: Thread,
        limit: int,
        before: str | None = None,
        ns: str = "",
        metadata: Mapping[str, Any] | None = None,
    ) -> AsyncGenerator[StateView]:
        """Checkpoints of every branch, newest first. Only a few are in memory at a time."""
        _check_names(before or "", ns)
        if thread.graph is None:
            return _no_states()
        graph = self.graph_of(thread)

        async def states() -> AsyncGenerator[StateView]:
            request = ReadHistory(await self._ref(thread, graph), ns, limit, before)
            pages = read_history(partial(self._read, thread), request, metadata)
            async with aclosing(pages):
                async for state in pages:
                    yield state

        return states()

    async def edit(
        self,
        thread: Thread,
        supersteps: Sequence[Sequence[StateUpdate]],
        checkpoint_id: str | None = None,
        ns: str = "",
        graph_name: str | None = None,
    ) -> CheckpointRef:
        """Write updates as if nodes had. `graph_name` is for a thread that has had no run."""
        lifecycle.refuse_if_busy(thread, _EDIT_ADVICE)
        graph = (
            self.graphs.named(graph_name)
            if graph_name and not thread.graph
            else self.graph_of(thread)
        )
        if not ns:
            updates = [update for step in supersteps for update in step]
            await self.graphs.check(graph, validation.check_updates(graph, updates))
        _check_names(checkpoint_id or "", ns)
        plain = [[tuple(update) for update in step] for step in supersteps]
        ref = await self._ref(thread, graph)
        draft = await self._executors.call(EditState(ref, checkpoint_id, ns, plain), thread.key)

        def store(tx: Transaction) -> None:
            current = _current(tx, thread)
            lifecycle.refuse_if_busy(current, _EDIT_ADVICE)
            lifecycle.refuse_if_changed(current, thread)
            if ref.records is not None:  # A run came and went before the conversion was stored.
                raise Conflict("thread_changed", "The thread has just moved on. Read it again.")
            if (checkpoint_id or ns) and not tx.has_checkpoint(current, ns, checkpoint_id):
                raise NotFound("checkpoint_not_found", "There is no such checkpoint any more.")
            current.epoch += 1
            current.graph, current.engine = graph.name, ENGINE
            tx.add_records(current, draft.records)
            lifecycle.edited(tx, current, _rest_after(current, draft), draft.interrupts)

        await self._storage.committer.change(store, thread.key)
        return draft.made

    async def _read(self, thread: Thread, request: Request[T]) -> T:
        async with self._reads.setdefault(thread.owner, asyncio.Semaphore(_READS_AT_A_TIME)):
            return await self._executors.call(request, thread.key)

    async def _ref(self, thread: Thread, graph: GraphInfo) -> ThreadRef:
        latest = self._storage.latest.after(thread, thread.epoch)
        newest = latest.records if latest else None
        records = await self.migration.for_request(thread)
        return ThreadRef(graph.name, thread.owner, thread.id, thread.key, newest, records=records)


async def _no_states() -> AsyncGenerator[StateView]:
    states: Sequence[StateView] = ()
    for state in states:
        yield state


def _checked(wanted: ThreadFilter) -> ThreadFilter:
    """Without the names that no thread can have, and that the database might refuse."""
    validation.check_metadata_filter(wanted.metadata)
    if not validation.is_storable(wanted.graph or ""):
        return ThreadFilter(ids=())
    return replace(wanted, ids=wanted.ids and list(filter(validation.is_thread_id, wanted.ids)))


def _current(tx: Transaction, thread: Thread) -> Thread:
    current = tx.thread(thread.key)
    if current is None:
        raise no_such_thread(thread.id)
    return current


def _check_names(*names: str) -> None:
    if not all(map(validation.is_storable, names)):
        raise NotFound("checkpoint_not_found", "No checkpoint has such an id or namespace.")


def _rest_after(thread: Thread, edit: Edit) -> Rest:
    if not edit.has_tasks:
        return "idle"
    return "interrupted" if thread.rest == "idle" or not thread.resumable else thread.rest
