"""One owner's long-term store. The server keeps the items, and only here are their values read."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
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
    check_op,
    matches_filter,
    select_namespaces,
)
from stepwire_server.executor.calls import ChangeItems, GetItem, ListItemPaths, ListItems
from stepwire_server.executor.link import Link
from stepwire_server.model import Fence, ItemChange, StoredItem, moment

_LONGEST_NAME = 2000
"""In bytes, for a namespace and key together. PostgreSQL can't index much more."""
_LONGEST_WITH_OWNER = 2670
"""PostgreSQL's index row takes 2,704 bytes, with its headers and padding."""
_SCAN_PAGE = 500


class ServerStore(BaseStore):
    """A run's store has its `fence`, and waits out an outage. A client's doesn't."""

    def __init__(self, link: Link, owner: str, fence: Fence | None = None) -> None:
        self._link = link
        self._call = link.channel.call
        self._owner = owner
        self._fence = fence
        self._retry = fence is not None

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return self._submit(ops).result()

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.wrap_future(self._submit(ops))

    def _submit(self, ops: Iterable[Op]) -> Future[list[Result]]:
        checked = list(map(check_op, ops))
        # Encoded here, since the caller may change a value as soon as it has control again.
        last_puts: dict[tuple[str, str], ItemChange] = {}
        for op in checked:
            if isinstance(op, PutOp):
                change = self._change(op)
                last_puts.pop((change.path, change.key), None)  # Its last put gives its place.
                last_puts[change.path, change.key] = change
        return self._link.submit(self._perform(checked, list(last_puts.values())))

    def _change(self, op: PutOp) -> ItemChange:
        """Only a put must leave room for the owner, so whatever is stored stays readable."""
        if op.value is None:
            return ItemChange(*_name(op), None)
        room = min(_LONGEST_NAME, _LONGEST_WITH_OWNER - len(self._owner.encode()))
        return ItemChange(*_name(op, room), encode(dict(op.value)))

    async def _perform(self, ops: Sequence[Op], changes: Sequence[ItemChange]) -> list[Result]:
        results = [await self._read(op) for op in ops]
        if changes:
            await self._call(ChangeItems(self._owner, changes, self._fence, retry=self._retry))
        return results

    async def _read(self, op: Op) -> Result:
        if isinstance(op, PutOp):
            return None
        if isinstance(op, GetOp):
            found = await self._call(GetItem(self._owner, *_name(op), retry=self._retry))
            return Item(**_fields(found)) if found else None
        if isinstance(op, SearchOp):
            return await self._search(op)
        paths = await self._call(ListItemPaths(self._owner, retry=self._retry))
        return select_namespaces(map(_namespace, paths), op)

    async def _search(self, op: SearchOp) -> list[SearchItem]:
        """Most recently updated first. As in any store without an index, `query` ranks nothing."""
        prefix = _path(op.namespace_prefix)
        if not op.filter:
            return await self._page(prefix, op.limit, op.offset)
        # The pages double, so that an early match costs little, and a late one no square.
        matching: list[SearchItem] = []
        size, offset = _SCAN_PAGE, 0
        while len(matching) < op.offset + op.limit:
            page = await self._page(prefix, size, offset)
            matching += (item for item in page if matches_filter(item.value, op.filter))
            if len(page) < size:
                break
            size, offset = size * 2, offset + size
        return matching[op.offset :][: op.limit]

    async def _page(self, prefix: str, limit: int, offset: int) -> list[SearchItem]:
        found = await self._call(ListItems(self._owner, prefix, limit, offset, retry=self._retry))
        return [SearchItem(**_fields(item)) for item in found]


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
    return {
        "namespace": _namespace(item.path),
        "key": item.key,
        "value": decode(item.value),
        "created_at": moment(item.created_at),
        "updated_at": moment(item.updated_at),
    }
