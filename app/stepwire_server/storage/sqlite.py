"""SQLite, for a single server."""

from __future__ import annotations

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from time import monotonic
from typing import TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from stepwire_server.errors import Unavailable
from stepwire_server.storage.database import Database, Query
from stepwire_server.storage.file_locks import LockableFile
from stepwire_server.storage.sqlite_guard import Guard, guard_for
from stepwire_server.storage.sqlite_writer import SqliteWriter
from stepwire_server.storage.writer import Writer

T = TypeVar("T")

_WRITER_POLL_SECONDS = 0.001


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
        self._guard: Guard | None = None
        self._server_lock = LockableFile(Path(f"{self._path}-lock"))
        self._has_server_lock = False

    async def read(self, query: Query[T]) -> T:
        with self._translated():
            return query(self._connection("reader"))

    async def write(self, work: Callable[[Writer], T]) -> T:
        async with self._writing:
            if self._last_commit and not self._last_commit.done():  # Its caller was cancelled.
                await asyncio.wait([self._last_commit])
            with self._translated():
                writer = SqliteWriter(self._connection("writer"))
                await self._wait_for_other_writers()
                result = self._perform(work, writer)
            with self._translated(in_doubt=True):
                loop = asyncio.get_running_loop()
                self._last_commit = loop.run_in_executor(self._syncer, self._commit, writer.driver)
                # Cancelling a commit that has not started would leave the database locked.
                await asyncio.shield(self._last_commit)
            return result

    async def end_stray_writes(self) -> None:
        """Nothing to do: a SQLite transaction dies with its process."""

    async def lock(self, *, shared: bool = False) -> bool:
        try:
            self._has_server_lock = self._has_server_lock or self._server_lock.try_lock()
        except OSError as error:
            raise Unavailable(str(error)) from error
        return self._has_server_lock

    async def close(self) -> None:
        self._syncer.shutdown()
        guard, self._guard = self._guard or Guard(), None
        guard.release()
        for connection in self._connections.values():
            connection.close()
        guard.close()
        self._server_lock.close()
        self._has_server_lock = False

    async def _wait_for_other_writers(self) -> None:
        deadline = monotonic() + self._busy_seconds
        while not self._guarded().try_start_writing():
            if monotonic() > deadline:
                raise Unavailable("database is locked")
            await asyncio.sleep(_WRITER_POLL_SECONDS)

    def _perform(self, work: Callable[[Writer], T], writer: SqliteWriter) -> T:
        """Do the work in a transaction, which stays open for `_commit` unless the work fails."""
        try:
            writer.driver.execute("BEGIN IMMEDIATE")
            return work(writer)
        except BaseException:
            try:
                writer.driver.rollback()
            finally:
                self._guarded().stop_writing()
            raise

    def _commit(self, driver: sqlite3.Connection) -> None:
        try:
            driver.commit()
        except sqlite3.Error:
            self._connections.pop("writer").invalidate()
            raise
        finally:
            self._guarded().stop_writing()

    def _connection(self, role: str) -> sa.Connection:
        if role not in self._connections:
            self._connections[role] = self._engine.connect()
        return self._connections[role]

    def _connect(self) -> sqlite3.Connection:
        guard = self._guarded()
        connection = self._open()
        try:
            guard.protect_index()
        except BaseException:
            connection.close()
            raise
        return connection

    def _guarded(self) -> Guard:
        """The guard, which protects the log from before any lasting connection opens it."""
        if self._guard is None:
            with closing(self._open()):  # This creates the database, in WAL mode.
                guard = guard_for(self._path)
                try:
                    guard.protect_log()
                except Unavailable:
                    guard.close()
                    raise
            self._guard = guard
        return self._guard

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA journal_size_limit = 8388608;"
            f"PRAGMA busy_timeout = {self._busy_seconds * 1000:.0f};"
            "PRAGMA schema_version"  # A first read makes SQLite open the log and its index.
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
