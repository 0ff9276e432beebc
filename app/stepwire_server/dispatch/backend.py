"""Answers what executors ask of the database, to which they have no connection."""

from __future__ import annotations

import logging
from functools import partial
from typing import Any

from stepwire_server.errors import Superseded, Unavailable
from stepwire_server.executor import calls
from stepwire_server.model import RETURNED, Embedding, Fence
from stepwire_server.storage import items
from stepwire_server.storage.database import Query, retry_while_unavailable
from stepwire_server.storage.item_vectors import ItemVectors
from stepwire_server.storage.records import load_records
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.transaction import Transaction

log = logging.getLogger(__name__)


class StorageBackend:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._has_warned = False

    @property
    def is_available(self) -> bool:
        return self._storage.committer.outage is None

    async def answer(self, request: calls.Request[Any]) -> Any:
        assert isinstance(request, calls.StorageRequest)
        try:
            return await self._answer(request)
        except Unavailable as failure:  # An executor doesn't know the kinds of it.
            raise Unavailable(failure.cause, in_doubt=failure.in_doubt) from failure

    async def _answer(self, request: calls.StorageRequest[Any]) -> Any:
        """Writes go through the committer, like all others, so that SQLite has one writer."""
        storage, vectors = self._storage, self._storage.vectors
        change = partial(storage.committer.change, thread=None, retry=request.retry)
        match request:
            case calls.ChangeItems():
                return await self._change_items(request)
            case calls.RefreshItems(owner, names):
                return await change(lambda tx: tx.refresh_items(owner, names))
            case calls.SaveEmbeddings(owner, embedded):
                return await change(lambda tx: vectors.save(tx.connection(), owner, embedded))
            case calls.ListItems(scan, Embedding() as query):
                rank = partial(vectors.rank, storage.database, scan, query)
                return await (retry_while_unavailable(rank) if request.retry else rank())
            case calls.ListItems(query=str(text)) if text and not self._has_warned:
                self._has_warned = True
                log.warning("A search has a query, but nothing is ranked without store.index.")
        return await storage.read(_query(request, vectors), retry=request.retry)

    async def _change_items(self, request: calls.ChangeItems) -> None:
        fence = request.fence

        def apply(tx: Transaction) -> None:
            if fence and not _may_use_store(tx, fence):
                raise Superseded
            tx.change_items(request.owner, request.changes, self._storage.vectors)

        thread_key, run_id = (fence.thread_key, fence.run_id) if fence else (None, None)
        await self._storage.committer.change(apply, thread_key, run_id, retry=request.retry)


def _may_use_store(tx: Transaction, fence: Fence) -> bool:
    if fence.holds(tx.thread(fence.thread_key)):
        return True
    # What a graph that returned has left running in the background may go on using the store.
    run = tx.run(fence.run_id)
    return run is not None and run.attempt == fence.attempt and run.status in RETURNED


def _query(request: calls.StorageRequest[Any], vectors: ItemVectors) -> Query[Any]:
    match request:
        case calls.LoadRecords(thread_key, span):
            return partial(load_records, thread_key=thread_key, span=span)
        case calls.GetItem(owner, path, key):
            return partial(items.get_item, owner=owner, path=path, key=key)
        case calls.GetItems(owner, names):
            return partial(items.get_items, owner=owner, names=names)
        case calls.ListItems(scan, _, offset):
            return partial(items.list_items, scan=scan, offset=offset)
        case calls.ListStaleItems(scan, embedder, with_refused):
            return partial(
                vectors.list_stale, scan=scan, embedder=embedder, with_refused=with_refused
            )
        case calls.ListItemPaths(owner):
            return partial(items.list_paths, owner=owner)
    raise TypeError(f"A server can't answer a {type(request).__name__}.")
