"""SQLite, for a single server."""

from __future__ import annotations

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from stepwire_server.errors import Unavailable
from stepwire_server.storage.database import Database, Query
from stepwire_server.storage.sqlite_writer import SqliteWriter
from stepwire_server.storage.writer import Writer

T = TypeVar("T")


class Sqlite(Database):
    """Runs statements on the event loop, and only the commit, which waits for the disk, off it.

    Statements are CPU work on cached pages. On a thread, each row would queue for the GIL.
    """

    _OUTAGES = frozenset(
        {
            sqlite3.SQLITE_BUSY,
            sqlite3.SQLITE_CANTOPEN,
            sqlite3.SQLITE_FULL,
            sqlite3.SQLITE_IOERR,
            sqlite3.SQLITE_LOCKED,
            sqlite3.SQLITE_PROTOCOL,
            sqlite3.SQLITE_READONLY,
        }
    )

    def __init__(self, url: sa.URL, busy_seconds: float) -> None:
        self.url = url
        self._path = Path(url.database or "").expanduser().resolve()
        self._busy_seconds = busy_seconds
        self._engine = sa.create_engine(
            "sqlite://", creator=self._connect, poolclass=sa.NullPool, hide_parameters=True
        )
        self._connections: dict[str, sa.Connection] = {}
        self._syncer = ThreadPoolExecutor(1, "stepwire-commit")
        self._writing = asyncio.Lock()
        self._last_commit: asyncio.Future[None] | None = None
        self._server_lock: sqlite3.Connection | None = None

    async def read(self, query: Query[T]) -> T:
        with self._translated():
            return query(self._connection("reader"))

    async def write(self, work: Callable[[Writer], T]) -> T:
        async with self._writing:
            if self._last_commit and not self._last_commit.done():  # Its writer was cancelled.
                await asyncio.wait([self._last_commit])
            with self._translated():
                writer = SqliteWriter(self._connection("writer"))
                try:
                    writer.driver.execute("BEGIN IMMEDIATE")
                    result = work(writer)
                except BaseException:
                    writer.driver.rollback()
                    raise
            with self._translated(in_doubt=True):
                loop = asyncio.get_running_loop()
                self._last_commit = loop.run_in_executor(self._syncer, self._commit, writer.driver)
                # A commit that was dropped would leave the whole database locked.
                await asyncio.shield(self._last_commit)
            return result

    async def end_stray_writes(self) -> None:
        """None outlives its process, or is ever out of its reach."""

    async def lock(self, *, shared: bool = False) -> bool:
        # An open transaction on a file of its own is a portable lock that dies with the process.
        if self._server_lock is None:
            with self._translated():
                lock = sqlite3.connect(f"{self._path}-lock", timeout=0, check_same_thread=False)
            try:
                lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            except sqlite3.OperationalError:
                lock.close()
                return False
            self._server_lock = lock
        return True

    async def close(self) -> None:
        self._syncer.shutdown()
        for connection in (*self._connections.values(), self._server_lock):
            if connection is not None:
                connection.close()

    def _commit(self, driver: sqlite3.Connection) -> None:
        try:
            driver.commit()
        except sqlite3.Error:
            self._connections.pop("writer").invalidate()
            raise

    def _connection(self, role: str) -> sa.Connection:
        if role not in self._connections:
            self._connections[role] = self._engine.connect()
        return self._connections[role]

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA journal_size_limit = 8388608;"
            f"PRAGMA busy_timeout = {self._busy_seconds * 1000:.0f}"
        )
        return connection

    @contextmanager
    def _translated(self, *, in_doubt: bool = False) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, sqlite3.Error) as error:
            cause = getattr(error, "orig", error)
            if getattr(cause, "sqlite_errorcode", 0) & 0xFF in self._OUTAGES:
                raise Unavailable(str(cause), in_doubt=in_doubt) from error
            raise
