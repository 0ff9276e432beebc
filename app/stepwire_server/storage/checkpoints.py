"""A checkpointer on SQL, for using the engine without the service."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Self

import sqlalchemy as sa

from stepwire import BaseCheckpointSaver, Record, Span
from stepwire_server.storage.background import BackgroundDatabase
from stepwire_server.storage.database import Database
from stepwire_server.storage.migrate import migrate
from stepwire_server.storage.queries import get_thread
from stepwire_server.storage.records import load_records
from stepwire_server.storage.rows import Thread, address_of
from stepwire_server.storage.transaction import Transaction

_LIBRARY_OWNER = "stepwire:library"
"""Threads of a saver that is used alone are no client's."""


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
            thread.turn += 1
            tx.touch(thread)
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
