"""The long-term store in SQL. Each owner has one of their own."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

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
from stepwire_server.model import now
from stepwire_server.storage.background import BackgroundDatabase
from stepwire_server.storage.database import Database, retry_while_unavailable
from stepwire_server.storage.fence import Fence
from stepwire_server.storage.tables import items
from stepwire_server.storage.writer import Insert, Row, Writer, Writes

_EPOCH = datetime.fromtimestamp(0, UTC)
_LONGEST_PATH = 2000
"""In bytes, for a namespace and key together. PostgreSQL can't index much more."""
_SCAN_PAGE = 500

_AT_PATH = [column == sa.bindparam(column.name) for column in items.primary_key]
_GET = sa.select(items).where(*_AT_PATH)
_DELETE = sa.delete(items).where(*_AT_PATH)
_PUT = Insert.into(
    items,
    "ON CONFLICT (owner, namespace, key) "
    "DO UPDATE SET value = excluded.value, updated_at = excluded.updated_at",
)


class SqlStore(BaseStore):
    """A run's store has its `fence`, and waits out an outage. A client's doesn't."""

    def __init__(
        self, database: BackgroundDatabase, owner: str, fence: Fence | None = None
    ) -> None:
        self._database = database
        self._owner = owner
        self._fence = fence

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return self._submit(ops).result()

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.wrap_future(self._submit(ops))

    def _submit(self, ops: Iterable[Op]) -> Future[list[Result]]:
        checked = list(map(check_op, ops))
        # Encoded here, since the caller may change a value as soon as it has control again.
        last_puts = {(op.namespace, op.key): op for op in checked if isinstance(op, PutOp)}
        changes = [self._primary_key(op) | {"value": _encoded(op)} for op in last_puts.values()]

        def read(connection: sa.Connection) -> list[Result]:
            return [self._read(connection, op) for op in checked]

        def write(writer: Writer, versions: dict[int, int]) -> list[Result]:
            results = read(writer.connection)
            _write(writer, changes, versions)
            return results

        async def attempt(database: Database) -> list[Result]:
            if not changes:
                return await database.read(read)
            if self._fence:
                return await self._fence.write(database, write)
            return await database.write(partial(write, versions={}))

        if self._fence:
            return self._database.submit(
                lambda database: retry_while_unavailable(partial(attempt, database))
            )
        return self._database.submit(attempt)

    def _read(self, connection: sa.Connection, op: Op) -> Result:
        if isinstance(op, PutOp):
            return None
        if isinstance(op, GetOp):
            row = connection.execute(_GET, self._primary_key(op)).first()
            return Item(**_fields(row)) if row else None
        if isinstance(op, SearchOp):
            return self._search(connection, op)
        paths = sa.select(items.c.namespace).where(items.c.owner == self._owner).distinct()
        return select_namespaces(map(_namespace, connection.scalars(paths)), op)

    def _search(self, connection: sa.Connection, op: SearchOp) -> list[SearchItem]:
        """Most recently updated first. As in any store without an index, `query` ranks nothing."""
        query = sa.select(items).where(items.c.owner == self._owner)
        if prefix := _path(op.namespace_prefix):
            # "/" follows ".", so this range is all that starts with the prefix.
            query = query.where(items.c.namespace >= prefix, items.c.namespace < f"{prefix[:-1]}/")
        query = query.order_by(items.c.updated_at.desc(), items.c.namespace, items.c.key)
        if not op.filter:
            rows = connection.execute(query.offset(op.offset).limit(op.limit))
            return [SearchItem(**_fields(row)) for row in rows]
        found = (SearchItem(**_fields(row)) for row in _scan(connection, query))
        matching = (item for item in found if matches_filter(item.value, op.filter))
        return list(islice(matching, op.offset, op.offset + op.limit))

    def _primary_key(self, op: GetOp | PutOp) -> Row:
        path = _path(op.namespace)
        if "\0" in op.key or len(f"{path}{op.key}".encode()) > _LONGEST_PATH:
            raise InvalidNamespaceError(
                f"A key can't contain NUL, or exceed {_LONGEST_PATH} bytes with its namespace."
            )
        return {"owner": self._owner, "namespace": path, "key": op.key}


def _scan(connection: sa.Connection, query: sa.Select[Any]) -> Iterator[sa.Row[Any]]:
    """The rows, in pages that double: an early match costs little, and a late one no square."""
    offset, size = 0, _SCAN_PAGE
    while rows := connection.execute(query.offset(offset).limit(size)).all():
        yield from rows
        offset, size = offset + size, size * 2


def _encoded(op: PutOp) -> bytes | None:
    return None if op.value is None else encode(dict(op.value))


def _write(writer: Writer, changes: list[Row], versions: dict[int, int]) -> None:
    """It locks the thread and then the items, each in one order, which avoids deadlocks."""
    # A microsecond apart, so that they are found in the order in which they were put.
    timed = (row | {"created_at": at, "updated_at": at} for at, row in enumerate(changes, now()))
    rows = sorted(timed, key=itemgetter("namespace", "key"))
    deletions = [row for row in rows if row["value"] is None]
    if deletions:
        writer.begin()
    writes = Writes(versions=versions)
    writes.add(_PUT, (row for row in rows if row["value"] is not None))
    writer.send(writes)
    if deletions:
        writer.connection.execute(_DELETE, deletions)


def _path(namespace: tuple[str, ...]) -> str:
    """Each label followed by a period, which no label contains."""
    path = "".join(f"{label}." for label in namespace)
    if "\0" in path:
        raise InvalidNamespaceError("A namespace can't contain NUL.")
    return path


def _namespace(path: str) -> tuple[str, ...]:
    return tuple(path.split(".")[:-1])


def _fields(row: sa.Row[Any]) -> dict[str, Any]:
    return {
        "namespace": _namespace(row.namespace),
        "key": row.key,
        "value": decode(row.value),
        "created_at": _EPOCH + timedelta(microseconds=row.created_at),
        "updated_at": _EPOCH + timedelta(microseconds=row.updated_at),
    }
