"""The engine's records in SQL: how they are read, and a saver for use without the service."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cache, partial
from typing import Any, Self

import sqlalchemy as sa

from stepwire import BaseCheckpointSaver, Record, Span
from stepwire_server.storage.background import BackgroundDatabase
from stepwire_server.storage.database import Database
from stepwire_server.storage.migrate import migrate
from stepwire_server.storage.queries import get_thread
from stepwire_server.storage.rows import Thread, address_of
from stepwire_server.storage.tables import records
from stepwire_server.storage.transaction import Transaction

_AFTER_EVERY_ID = "~"
_LIBRARY_OWNER = "stepwire:library"
"""Threads of a saver that is used alone are no client's."""


def load_records(connection: sa.Connection, thread_key: int, span: Span) -> list[Record]:
    parameters = {
        "key": thread_key,
        "ns": span.ns,
        "oldest": span.oldest or "",
        "newest": span.newest or _AFTER_EVERY_ID,
        "limit": span.limit,
    }
    rows = connection.execute(_query(span.limit is not None, span.with_steps), parameters)
    latest = {(checkpoint_id, task_id): data for checkpoint_id, task_id, data in rows}
    return [Record(span.ns, *key, data) for key, data in latest.items()]


def latest_checkpoint(connection: sa.Connection, thread_key: int, since_turn: int) -> str | None:
    """The newest checkpoint of the root graph for which anything was written since that turn."""
    wanted = (records.c.thread_key == thread_key) & (records.c.ns == "")
    newest = sa.select(sa.func.max(records.c.checkpoint_id))
    found: str | None = connection.scalar(newest.where(wanted, records.c.turn >= since_turn))
    return found


@cache
def _query(limited: bool, with_steps: bool) -> sa.Select[str, str, bytes]:
    def within(table: Any, oldest: Any) -> Any:
        return sa.and_(
            table.c.thread_key == sa.bindparam("key"),
            table.c.ns == sa.bindparam("ns"),
            table.c.checkpoint_id >= oldest,
            table.c.checkpoint_id <= sa.bindparam("newest"),
        )

    oldest: Any = sa.bindparam("oldest")
    if limited:
        heads = records.alias()
        page = (
            sa.select(heads.c.checkpoint_id)
            .where(within(heads, oldest), heads.c.task_id == "")
            .order_by(heads.c.checkpoint_id.desc())
            .limit(sa.bindparam("limit"))
            .subquery()
        )
        oldest = sa.select(sa.func.min(page.c.checkpoint_id)).scalar_subquery()
    order = (records.c.checkpoint_id, records.c.task_id, records.c.turn)
    query = (
        sa.select(order[0], order[1], records.c.data)
        .where(within(records, oldest))
        .order_by(*order)
    )
    return query if with_steps else query.where(records.c.task_id == "")


class SqlSaver(BaseCheckpointSaver):
    """Keeps checkpoints in SQLite or PostgreSQL, for blocking and async calls alike.

    It makes its tables if they are missing. Close it when done, or use it in a `with` block.
    """

    def __init__(self, url: str) -> None:
        self._database = BackgroundDatabase(url)
        self._in_order = asyncio.Lock()
        try:
            self._database.submit(migrate).result()
        except BaseException:
            self.close()
            raise

    def save(self, thread_id: str, records: Sequence[Record]) -> Future[None]:
        def add(tx: Transaction, thread: Thread | None) -> None:
            if thread is None:
                thread = Thread(owner=_LIBRARY_OWNER, address=_address(thread_id))
                tx.add_thread(thread)
            tx.add_records(thread, records)

        return self._database.submit(partial(self._change, thread_id, add))

    def load(self, thread_id: str, span: Span) -> Future[Sequence[Record]]:
        def query(connection: sa.Connection) -> Sequence[Record]:
            thread = get_thread(connection, _LIBRARY_OWNER, ascii(thread_id))
            return load_records(connection, thread.key, span) if thread else []

        return self._database.submit(lambda database: database.read(query))

    def delete_thread(self, thread_id: str) -> None:
        self._delete(thread_id).result()

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.wrap_future(self._delete(thread_id))

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _delete(self, thread_id: str) -> Future[None]:
        def delete(tx: Transaction, thread: Thread | None) -> None:
            if thread:
                tx.delete_thread(thread)

        return self._database.submit(partial(self._change, thread_id, delete))

    async def _change(
        self,
        thread_id: str,
        apply: Callable[[Transaction, Thread | None], None],
        database: Database,
    ) -> None:
        def query(connection: sa.Connection) -> None:
            tx = Transaction(connection)
            tx.load([_address(thread_id)], ())
            apply(tx, tx.thread(_address(thread_id)))
            tx.flush()

        async with self._in_order:
            await database.write(query)


def _address(thread_id: str) -> str:
    return address_of(_LIBRARY_OWNER, ascii(thread_id))  # Any string may be an id here, even NUL.
