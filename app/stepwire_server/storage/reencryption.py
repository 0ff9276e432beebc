"""Rewrites under the first key all that is plain, or under an older one."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa

from stepwire_server.storage import tables
from stepwire_server.storage.database import Database
from stepwire_server.storage.encryption import private_columns
from stepwire_server.storage.item_vectors import erase_plain_vectors
from stepwire_server.storage.keys import forget_old_keys
from stepwire_server.storage.writer import Writer

PRIVATE_TABLES = [table for table in tables.metadata.sorted_tables if private_columns(table)]

_BATCH_ROWS = 500
_BATCH_BYTES = 8 * 2**20


async def reencrypt(database: Database, prefix: bytes) -> AsyncIterator[tuple[str, int]]:
    """Yields each table's name as it is done, and how many of its rows were rewritten.

    `prefix` is that of the database's cipher. Each batch is a transaction, and the old keys are
    forgotten only after the last.
    """
    await database.change_schema(erase_plain_vectors)
    for table in PRIVATE_TABLES:
        walk, total = _Walk(table, prefix), 0
        after: Sequence[Any] | None = None
        while last := await database.read(partial(walk.end_of_batch, after)):
            total += await database.write(partial(walk.rewrite, after, last))
            after = last
        yield table.name, total
    await database.write(forget_old_keys)


class _Walk:
    """Goes through a table in the order of its primary key."""

    def __init__(self, table: sa.Table, prefix: bytes) -> None:
        self._table = table
        self._key = list(table.primary_key)
        self._values = [table.c[name] for name in private_columns(table)]
        self._is_stale = sa.or_(
            *(
                sa.func.substr(column, 1, len(prefix), type_=sa.LargeBinary) != prefix
                for column in self._values
            )
        )

    def end_of_batch(
        self, after: Sequence[Any] | None, connection: sa.Connection
    ) -> Sequence[Any] | None:
        """The key of the next batch's last row, if any row is left."""
        lengths = (sa.func.coalesce(sa.func.length(column), 0) for column in self._values)
        query = sa.select(*self._key, sum(lengths, sa.literal(0))).where(self._follows(after))
        last, total = None, 0
        for *key, size in connection.execute(query.order_by(*self._key).limit(_BATCH_ROWS)).all():
            last, total = key, total + size
            if total >= _BATCH_BYTES:
                break
        return last

    def rewrite(self, after: Sequence[Any] | None, last: Sequence[Any], writer: Writer) -> int:
        """The columns' type decrypts what is read, and encrypts what is written."""
        connection = writer.begin()
        in_batch = self._follows(after) & (sa.tuple_(*self._key) <= tuple(last))
        # In an update, a parameter that is named after a column sets that column.
        key = [column.label(f"old_{column.name}") for column in self._key]
        query = sa.select(*key, *self._values).where(in_batch, self._is_stale).with_for_update()
        if rows := connection.execute(query).mappings().all():
            same_key = (column == sa.bindparam(f"old_{column.name}") for column in self._key)
            connection.execute(self._table.update().where(*same_key), list(map(dict, rows)))
        return len(rows)

    def _follows(self, after: Sequence[Any] | None) -> sa.ColumnElement[bool]:
        return sa.true() if after is None else sa.tuple_(*self._key) > tuple(after)
