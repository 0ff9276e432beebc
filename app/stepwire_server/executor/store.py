"""One owner's long-term store. The server keeps the items, and only here are their values read."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any

from stepwire.codec import decode, encode
from stepwire.store import (
    BaseStore,
    GetOp,
    InvalidNamespaceError,
    Item,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    check_op,
    matches_filter,
    select_namespaces,
)
from stepwire_server.executor.calls import (
    ChangeItems,
    GetItem,
    ListItemPaths,
    RefreshItems,
    SearchPart,
    SearchStore,
)
from stepwire_server.executor.embedder import Embedder
from stepwire_server.executor.item_reader import BATCH_BYTES, ItemReader
from stepwire_server.executor.link import Link
from stepwire_server.executor.reindexing import Reindexer
from stepwire_server.graphs.config_file import Project
from stepwire_server.graphs.loading import load_embedder
from stepwire_server.json_text import dumps
from stepwire_server.model import (
    UNRANKED,
    Embedding,
    Fence,
    ItemChange,
    ItemName,
    ItemPlace,
    StoredItem,
    from_minutes,
    moment,
)

_LONGEST_NAME = 2000
"""In bytes, for a namespace and key together. PostgreSQL can't index much more."""
_LONGEST_WITH_OWNER = 2670
"""PostgreSQL's index row takes 2,704 bytes, with its headers and padding."""
_FILTERED_LISTING = 500


class Stores:
    """Makes each owner's store, as the project has configured it."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._embedder: Embedder | None = None
        self._ttl_config: TTLConfig | None = None

    async def configure(self, project: Project) -> None:
        """On the loop that runs graphs."""
        ttl = project.memory.store_ttl
        self._ttl_config = {"default_ttl": ttl.default_ttl, "refresh_on_read": ttl.refresh_on_read}
        if index := project.memory.index:
            embed = await load_embedder(project, index.embed)
            self._embedder = Embedder(index, embed, asyncio.get_running_loop())

    def of(self, owner: str, fence: Fence | None = None) -> ServerStore:
        store = ServerStore(self._link, owner, fence, self._embedder)
        store.ttl_config = self._ttl_config
        return store


class ServerStore(BaseStore):
    """A run's store has its `fence`, and waits out an outage. A client's doesn't."""

    supports_ttl = True

    def __init__(
        self, link: Link, owner: str, fence: Fence | None = None, embedder: Embedder | None = None
    ) -> None:
        self._link = link
        self._call = link.channel.call
        self._owner = owner
        self._fence = fence
        self._retry = fence is not None
        self._embedder = embedder
        self._reader = ItemReader(link, owner, retry=self._retry)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        blocked_loop = None
        with suppress(RuntimeError):
            blocked_loop = asyncio.get_running_loop()
        return self._submit(ops, blocked_loop).result()

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.wrap_future(self._submit(ops, None))

    async def search_part(self, request: SearchStore) -> SearchPart:
        """For a client, on the link's thread: as many of a search's items as fit in a few MiB."""
        op = check_op(request.op)
        assert isinstance(op, SearchOp)
        query = request.query or await self._prepare(op, None)
        texts, read, size, rest = [], [], 0, None
        async with aclosing(self._matches(op, query, request.after)) as matches:
            async for stored, item in matches:
                texts.append(dumps(item))
                read.append(stored._replace(value=None))
                if (size := size + len(texts[-1])) >= BATCH_BYTES:
                    left = op._replace(limit=op.limit - len(texts), offset=0)
                    rest = replace(request, op=left, query=query, after=stored.place)
                    break
        await self._refresh(op, read)
        return SearchPart(texts, rest)

    async def reindex(self) -> None:
        """On the link's thread."""
        if self._embedder:
            await Reindexer(self._reader, self._embedder).run("", with_refused=True)

    def _submit(self, ops: Iterable[Op], blocked_loop: object) -> Future[list[Result]]:
        checked = list(map(check_op, ops))
        # Values are read here, since the caller may change one as soon as it has control again.
        changes: dict[ItemName, ItemChange] = {}
        texts: dict[ItemName, list[str]] = {}
        for op in checked:
            if isinstance(op, PutOp):
                change = item_change(op, self._owner)
                name = change.path, change.key
                changes.pop(name, None)  # Its last put gives its place.
                changes[name] = change
                if self._embedder:
                    texts[name] = self._embedder.texts_of(op.value, op.index)
        return self._link.submit(self._perform(checked, changes, texts, blocked_loop))

    async def _perform(
        self,
        ops: Sequence[Op],
        changes: dict[ItemName, ItemChange],
        texts: Mapping[ItemName, list[str]],
        blocked_loop: object,
    ) -> list[Result]:
        """Embedding comes first, so a failure stores nothing and no lock waits for it."""
        if self._embedder and texts:
            embeddings = await self._embedder.embed_items(list(texts.values()), blocked_loop)
            for name, embedding in zip(texts, embeddings, strict=True):
                changes[name] = changes[name]._replace(embedding=embedding)
        results = [await self._read(op, blocked_loop) for op in ops]
        if changes:
            change = ChangeItems(
                self._owner, list(changes.values()), self._fence, retry=self._retry
            )
            await self._call(change)
        return results

    async def _read(self, op: Op, blocked_loop: object) -> Result:
        if isinstance(op, PutOp):
            return None
        if isinstance(op, GetOp):
            found = await self._call(GetItem(self._owner, *_name(op), retry=self._retry))
            await self._refresh(op, [found] if found else [])
            return Item(**_fields(found)) if found else None
        if isinstance(op, SearchOp):
            query = await self._prepare(op, blocked_loop)
            matches = [match async for match in self._matches(op, query, None)]
            await self._refresh(op, [stored for stored, _ in matches])
            return [item for _, item in matches]
        paths = await self._call(ListItemPaths(self._owner, retry=self._retry))
        return select_namespaces(map(_namespace, paths), op)

    async def _prepare(self, op: SearchOp, blocked_loop: object) -> Embedding | str | None:
        """Embed the query, and any item that it could otherwise not be compared with."""
        if not (op.query and self._embedder):
            return op.query
        prefix = _path(op.namespace_prefix)
        query = await self._embedder.embed_query(op.query, blocked_loop)
        await Reindexer(self._reader, self._embedder, blocked_loop).run(prefix, with_refused=False)
        return query

    async def _matches(
        self, op: SearchOp, query: Embedding | str | None, after: ItemPlace | None
    ) -> AsyncGenerator[tuple[StoredItem, SearchItem]]:
        """The items of the search's page. The server skips to it, if nothing filters or ranks."""
        if not op.limit:
            return
        offset = 0 if op.filter or isinstance(query, Embedding) else op.offset
        first, count = op.offset - offset, 0
        expected = max(first + op.limit, _FILTERED_LISTING if op.filter else 0)
        listed = self._reader.listed(_path(op.namespace_prefix), query, after, offset, expected)
        async with aclosing(listed):
            async for stored in listed:
                score = None if stored.distance == UNRANKED else -stored.distance
                item = SearchItem(**_fields(stored), score=score)
                if matches_filter(item.value, op.filter) and (count := count + 1) > first:
                    yield stored, item
                    if count == first + op.limit:
                        return

    async def _refresh(self, op: GetOp | SearchOp, read: Iterable[StoredItem]) -> None:
        if op.refresh_ttl and (names := [item.name for item in read if item.ttl]):
            await self._call(RefreshItems(self._owner, names, retry=self._retry))


def item_change(op: PutOp, owner: str) -> ItemChange:
    """Only a put must leave room for the owner, so whatever is stored stays readable."""
    if op.value is None:
        return ItemChange(*_name(op), None)
    room = min(_LONGEST_NAME, _LONGEST_WITH_OWNER - len(owner.encode()))
    ttl = None if op.ttl is None else from_minutes(op.ttl)
    fields = None if op.index is None else dumps(op.index)
    return ItemChange(*_name(op, room), encode(dict(op.value)), ttl, fields)


def _name(op: GetOp | PutOp, longest: int = _LONGEST_NAME) -> tuple[str, str]:
    path = _path(op.namespace)
    if "\0" in op.key or len(f"{path}{op.key}".encode()) > longest:
        raise InvalidNamespaceError(
            f"A key can't contain NUL, or exceed {longest} bytes with its namespace."
        )
    return path, op.key


def _path(namespace: tuple[str, ...]) -> str:
    """Each label followed by a period, which no label contains."""
    path = "".join(f"{label}." for label in namespace)
    if b"\0" in path.encode():
        raise InvalidNamespaceError("A namespace can't contain NUL.")
    return path


def _namespace(path: str) -> tuple[str, ...]:
    return tuple(path.split(".")[:-1])


def _fields(item: StoredItem) -> dict[str, Any]:
    assert item.value is not None
    return {
        "namespace": _namespace(item.path),
        "key": item.key,
        "value": decode(item.value),
        "created_at": moment(item.created_at),
        "updated_at": moment(item.updated_at),
    }
