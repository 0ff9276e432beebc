"""The long-term store as clients use it. Each has their own, which their runs see too."""

from __future__ import annotations

import logging
from collections.abc import AsyncGenerator, Mapping
from functools import partial
from typing import Any

from stepwire import MISSING
from stepwire.store import GetOp, IndexFields, ListNamespacesOp, MatchCondition, Op, PutOp, SearchOp
from stepwire_server.errors import EmbeddingFailed
from stepwire_server.executor.calls import ReindexStore, SearchStore, UseStore
from stepwire_server.json_text import Fragment
from stepwire_server.model import Caller
from stepwire_server.periodic import PeriodicTask
from stepwire_server.pool.executors import Executors
from stepwire_server.storage.paging import Page
from stepwire_server.storage.storage import Storage

log = logging.getLogger(__name__)

_REINDEX_SECONDS = 3600


class Items:
    """Values may hold the project's classes, so an executor does the work, and answers in JSON."""

    def __init__(self, storage: Storage, executors: Executors) -> None:
        self._storage = storage
        self._executors = executors

    async def put(
        self,
        caller: Caller,
        namespace: tuple[str, ...],
        key: str,
        value: Mapping[str, Any],
        index: IndexFields,
        ttl: Any = MISSING,
    ) -> None:
        """`ttl` is in minutes, or None for an item that never expires."""
        ttl = self._executors.memory.store_ttl.default_ttl if ttl is MISSING else ttl
        await self._perform(caller, PutOp(namespace, key, value, index, ttl))

    async def get(
        self, caller: Caller, namespace: tuple[str, ...], key: str, refresh_ttl: bool | None
    ) -> Fragment | None:
        text = await self._perform(caller, GetOp(namespace, key, self._refreshes(refresh_ttl)))
        return None if text == b"null" else Fragment(text)

    async def delete(self, caller: Caller, namespace: tuple[str, ...], key: str) -> None:
        await self._perform(caller, PutOp(namespace, key, None))

    async def search(
        self, caller: Caller, op: SearchOp, refresh_ttl: bool | None
    ) -> AsyncGenerator[Fragment]:
        """Only a few MiB of the items are in memory at a time."""
        op = op._replace(refresh_ttl=self._refreshes(refresh_ttl))
        request: SearchStore | None = SearchStore(caller.identity, op)
        while request:
            texts, request = await self._executors.call(request)
            for text in texts:
                yield Fragment(text)

    async def namespaces(
        self,
        caller: Caller,
        prefix: tuple[str, ...],
        suffix: tuple[str, ...],
        max_depth: int | None,
        page: Page,
    ) -> Fragment:
        ends = MatchCondition("prefix", prefix), MatchCondition("suffix", suffix)
        conditions = tuple(end for end in ends if end.path)
        listing = ListNamespacesOp(conditions, max_depth, page.limit, page.offset)
        return Fragment(await self._perform(caller, listing))

    def reindex_tasks(self) -> list[PeriodicTask]:
        """They embed stale items ahead of the searches, which would otherwise have to."""
        index = self._executors.memory.index
        return [PeriodicTask(partial(self._reindex, index.id), _REINDEX_SECONDS)] if index else []

    async def _reindex(self, embedder: str) -> None:
        await self._storage.use_pgvector()
        find = partial(self._storage.vectors.owners_of_stale, embedder=embedder)
        if not (owners := await self._storage.database.read(find)):
            return
        try:
            for owner in owners:
                await self._executors.call(ReindexStore(owner))
        except EmbeddingFailed as failure:
            log.warning("The store's older items are embedded later. %s", failure.detail)
        else:
            log.info("The store's older items are embedded.")

    def _refreshes(self, refresh_ttl: bool | None) -> bool:
        default = self._executors.memory.store_ttl.refresh_on_read
        return default if refresh_ttl is None else refresh_ttl

    async def _perform(self, caller: Caller, op: Op) -> bytes:
        return await self._executors.call(UseStore(caller.identity, op))
