"""Answers what executors ask of the database, to which they have no connection."""

from __future__ import annotations

from functools import partial
from typing import Any

from stepwire_server.errors import Superseded, Unavailable
from stepwire_server.executor import calls
from stepwire_server.model import RETURNED, Fence
from stepwire_server.storage import items
from stepwire_server.storage.database import Query
from stepwire_server.storage.paging import Page
from stepwire_server.storage.records import load_records
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.transaction import Transaction


class StorageBackend:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    @property
    def is_available(self) -> bool:
        return self._storage.committer.outage is None

    async def answer(self, request: calls.Request[Any]) -> Any:
        assert isinstance(request, calls.StorageRequest)
        try:
            if isinstance(request, calls.ChangeItems):
                return await self._change_items(request)
            return await self._storage.read(_query(request), retry=request.retry)
        except Unavailable as failure:  # An executor doesn't know the kinds of it.
            raise Unavailable(failure.cause, in_doubt=failure.in_doubt) from failure

    async def _change_items(self, request: calls.ChangeItems) -> None:
        """Through the committer, like every other write, so that SQLite has one writer."""
        fence = request.fence

        def apply(tx: Transaction) -> None:
            if fence and not _may_use_store(tx, fence):
                raise Superseded
            tx.change_items(request.owner, request.changes)

        thread_key, run_id = (fence.thread_key, fence.run_id) if fence else (None, None)
        await self._storage.committer.change(apply, thread_key, run_id, retry=request.retry)


def _may_use_store(tx: Transaction, fence: Fence) -> bool:
    if fence.holds(tx.thread(fence.thread_key)):
        return True
    # What a graph that returned has left running in the background may go on using the store.
    run = tx.run(fence.run_id)
    return run is not None and run.attempt == fence.attempt and run.status in RETURNED


def _query(request: calls.StorageRequest[Any]) -> Query[Any]:
    match request:
        case calls.LoadRecords(thread_key, span):
            return partial(load_records, thread_key=thread_key, span=span)
        case calls.GetItem(owner, path, key):
            return partial(items.get_item, owner=owner, path=path, key=key)
        case calls.ListItems(owner, prefix, limit, offset):
            return partial(items.list_items, owner=owner, prefix=prefix, page=Page(limit, offset))
        case calls.ListItemPaths(owner):
            return partial(items.list_paths, owner=owner)
    raise TypeError(f"A server can't answer a {type(request).__name__}.")
