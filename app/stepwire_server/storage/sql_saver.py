"""A checkpointer on SQL, for using the engine without the service."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from math import inf
from time import monotonic
from typing import Self

import sqlalchemy as sa

from stepwire import BaseCheckpointSaver, Record, Span
from stepwire_server.errors import StartupError, Unavailable
from stepwire_server.loops import LoopThread
from stepwire_server.model import Thread, address_of, now
from stepwire_server.storage.committer import Change, Committer
from stepwire_server.storage.database import Database
from stepwire_server.storage.encryption import make_cipher
from stepwire_server.storage.keys import adopt_key, check_keys, key_has_changed, use_cipher
from stepwire_server.storage.migrate import migrate
from stepwire_server.storage.records import load_records
from stepwire_server.storage.thread_queries import get_thread
from stepwire_server.storage.transaction import Transaction

_KEY_CHECK_SECONDS = 2
_LIBRARY_OWNER = "stepwire:library"
"""Threads of a saver that is used alone are no client's."""
_LOCK_SECONDS = 5
"""Of savers that open together with a new key, one migrates and the others wait."""


class SqlSaver(BaseCheckpointSaver):
    """Keeps checkpoints in SQLite or PostgreSQL, for blocking and async calls alike.

    It makes its tables if they are missing. Close it when done, or use it in a `with` block.
    With `encryption_key` it encrypts them. Of several keys, the first encrypts, and all decrypt.
    """

    def __init__(self, url: str, *, encryption_key: str | Sequence[str] | None = None) -> None:
        keys = encryption_key.split(",") if isinstance(encryption_key, str) else encryption_key
        self._cipher = make_cipher([key.strip() for key in keys or ()])
        self._database = Database.open(url, on_own_thread=True)
        self._committer = Committer(self._database)
        # A caller may block its own loop while it waits, so the database gets another.
        self._thread = LoopThread("stepwire-database")
        self._receipts: set[Future[None]] = set()
        self._key_checked_at = -inf
        self._broken: set[str] = set()
        """Threads that have lost a save. Later ones would build on it, until the thread is read."""
        try:
            self._thread.submit(self._open(url)).result()
        except BaseException:
            self.close()
            raise

    def save(self, thread_id: str, records: Sequence[Record]) -> Future[None]:
        def add(tx: Transaction) -> None:
            if thread_id in self._broken:
                raise Unavailable("an earlier save of the thread failed")
            if monotonic() > self._key_checked_at + _KEY_CHECK_SECONDS:
                self._check_key(tx.connection())
            if (thread := tx.thread(_address(thread_id))) is None:
                thread = Thread(owner=_LIBRARY_OWNER, address=_address(thread_id))
                tx.add_thread(thread)
            thread.epoch, thread.updated_at = thread.epoch + 1, now()
            tx.touch(thread)
            tx.add_records(thread, records)

        return self._change(thread_id, add)

    def load(self, thread_id: str, span: Span) -> Future[Sequence[Record]]:
        def query(connection: sa.Connection) -> Sequence[Record]:
            self._check_key(connection)
            self._broken.discard(thread_id)
            thread = get_thread(connection, _LIBRARY_OWNER, ascii(thread_id))
            return load_records(connection, thread.key, span) if thread else []

        return self._thread.submit(self._database.read(query))

    def delete_thread(self, thread_id: str) -> None:
        self._delete(thread_id).result()

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.wrap_future(self._delete(thread_id))

    def close(self) -> None:
        self._thread.submit(self._shut_down()).result()
        self._thread.close()
        while self._receipts:
            self._receipts.pop().set_exception(Unavailable("the saver was closed", in_doubt=True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_key(self, connection: sa.Connection) -> None:
        if key_has_changed(connection):
            raise StartupError("The database has a new encryption key. Open a saver with it.")
        self._key_checked_at = monotonic()

    async def _open(self, url: str) -> None:
        if self._cipher:
            await adopt_key(self._database, self._cipher, Database.open(url), _LOCK_SECONDS)
            await use_cipher(self._database, self._cipher)
        await check_keys(self._database, self._cipher)
        await migrate(self._database)

    async def _shut_down(self) -> None:
        await self._committer.close()
        await self._database.close()

    def _delete(self, thread_id: str) -> Future[None]:
        def delete(tx: Transaction) -> None:
            if thread := tx.thread(_address(thread_id)):
                tx.delete_thread(thread)

        return self._change(thread_id, delete)

    def _change(self, thread_id: str, apply: Callable[[Transaction], None]) -> Future[None]:
        receipt: Future[None] = Future()
        receipt.set_running_or_notify_cancel()  # A caller who stops waiting can't take it back.
        self._receipts.add(receipt)

        def done(_: None, error: Exception | None) -> None:
            self._receipts.discard(receipt)
            if error is None:
                receipt.set_result(None)
            else:
                self._broken.add(thread_id)
                receipt.set_exception(error)

        self._thread.call_soon(self._committer.submit, Change(apply, done, _address(thread_id)))
        return receipt


def _address(thread_id: str) -> str:
    return address_of(_LIBRARY_OWNER, ascii(thread_id))  # Any string may be an id here, even NUL.
