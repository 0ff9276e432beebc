"""SQLite, for a single server."""

from __future__ import annotations

import asyncio
import logging
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from stepwire_server.errors import StartupError, Unavailable
from stepwire_server.loops import BackgroundTasks
from stepwire_server.storage.database import Database, Query
from stepwire_server.storage.failures import Blocked, DiskFull
from stepwire_server.storage.file_locks import LockableFile
from stepwire_server.storage.sqlite_files import check_writable, make_private
from stepwire_server.storage.sqlite_guard import Guard, guard_for
from stepwire_server.storage.sqlite_writer import SqliteWriter
from stepwire_server.storage.writer import Writer

T = TypeVar("T")
log = logging.getLogger(__name__)

LOWEST_VERSION = (3, 26, 0)

_WRITER_POLL_SECONDS = 0.001
_LOG_SECONDS = 30
"""How long the log (`-wal`) may keep the earlier contents of a page, such as an erased secret."""
_EMPTY_LOG = "PRAGMA wal_checkpoint(TRUNCATE)"


_FAILURES: dict[int, type[Unavailable]] = {
    sqlite3.SQLITE_BUSY: Blocked,
    sqlite3.SQLITE_CANTOPEN: Unavailable,
    sqlite3.SQLITE_FULL: DiskFull,
    sqlite3.SQLITE_IOERR: DiskFull,  # A quota that is used up shows as this.
    sqlite3.SQLITE_LOCKED: Blocked,
    sqlite3.SQLITE_PROTOCOL: Blocked,
    sqlite3.SQLITE_READONLY: Unavailable,
}


class Sqlite(Database):
    """Runs statements on the event loop, and only the commit, which waits for the disk, off it.

    Statements are CPU work on cached pages. On a thread, each row would queue for the GIL.

    Up to SQLite 3.51.2, a write during another connection's checkpoint can corrupt the database.
    So the reader can do neither, and the writer does both only in its turn, which the guard gives.
    """

    def __init__(self, file: Path, busy_seconds: float) -> None:
        _check_library()
        self._name = f"sqlite:///{file}"
        self._path = file.expanduser().resolve()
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
        self._upkeep = BackgroundTasks()
        self._is_log_due = False

    def __str__(self) -> str:
        return self._name

    async def read(self, query: Query[T]) -> T:
        with self._translated():
            return query(self._connection("reader"))

    async def write(self, work: Callable[[Writer], T], *, hurried: bool = False) -> T:
        async with self._writing:
            with self._translated():
                writer = await self._take_turn()
                result = self._perform(work, writer)
            self._empty_log_soon()
            with self._translated(in_doubt=True):
                await self._finish_turn(self._commit, writer.driver)
            return result

    async def scrub(self) -> None:
        try:
            await self._maintain(f"VACUUM; {_EMPTY_LOG}")
        except Unavailable as failure:
            log.warning("Run VACUUM on %s to rid it of deleted data: %s", self, failure.cause)

    async def end_stray_writes(self) -> None:
        """Nothing to do: a SQLite transaction dies with its process."""

    async def lock(self, *, shared: bool = False) -> bool:
        if not self._has_server_lock:
            check_writable(self._path)
        try:
            self._has_server_lock = self._has_server_lock or self._server_lock.try_lock()
        except OSError as error:
            raise Unavailable(str(error)) from error
        return self._has_server_lock

    async def close(self) -> None:
        await self._upkeep.cancel()
        self._syncer.shutdown()
        guard, self._guard = self._guard or Guard(), None
        guard.release()
        for connection in self._connections.values():
            connection.close()
        guard.close()
        self._server_lock.close()
        self._has_server_lock = False

    async def _take_turn(self) -> SqliteWriter:
        """Wait for Stepwire's other writers. They then wait until the guard is told to stop."""
        if self._last_commit and not self._last_commit.done():  # Its caller was cancelled.
            await asyncio.wait([self._last_commit])
        writer = SqliteWriter(self._connection("writer"))
        deadline = monotonic() + self._busy_seconds
        while not self._guarded().try_start_writing():
            if monotonic() > deadline:
                raise Blocked("database is locked")
            await asyncio.sleep(_WRITER_POLL_SECONDS)
        return writer

    async def _finish_turn(
        self, last: Callable[[sqlite3.Connection], object], driver: sqlite3.Connection
    ) -> None:
        """Do what waits for the disk, off the event loop, and let the next writer in."""

        def finish() -> None:
            try:
                last(driver)
            finally:
                self._guarded().stop_writing()

        self._last_commit = asyncio.get_running_loop().run_in_executor(self._syncer, finish)
        # Cancelling a commit that has not started would leave the database locked.
        await asyncio.shield(self._last_commit)

    async def _maintain(self, script: str) -> None:
        """For statements that can't be in a transaction."""
        async with self._writing:
            with self._translated():
                writer = await self._take_turn()
                await self._finish_turn(lambda driver: driver.executescript(script), writer.driver)

    def _empty_log_soon(self) -> None:
        if not self._is_log_due:
            self._is_log_due = True
            self._upkeep.spawn(self._empty_log())

    async def _empty_log(self) -> None:
        """Another program's long read can prevent it, and then it is tried again."""
        await asyncio.sleep(_LOG_SECONDS)
        self._is_log_due = False
        with suppress(Unavailable, OSError):
            await self._maintain(_EMPTY_LOG)
            if not Path(f"{self._path}-wal").stat().st_size:
                return
        self._empty_log_soon()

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

    def _connection(self, role: str) -> sa.Connection:
        if role not in self._connections:
            connection = self._engine.connect()
            connection.exec_driver_sql(f"PRAGMA query_only = {role == 'reader'}")
            self._connections[role] = connection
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
            make_private(self._path)
            with closing(self._open()):  # This puts the database in WAL mode.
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
            "PRAGMA journal_size_limit = 8388608; PRAGMA secure_delete = ON;"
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
            if kind := _FAILURES.get(getattr(cause, "sqlite_errorcode", 0) & 0xFF):
                raise kind(str(cause), in_doubt=in_doubt) from error
            raise


def _check_library() -> None:
    if sqlite3.sqlite_version_info >= LOWEST_VERSION:
        with closing(sqlite3.connect(":memory:")) as trial, suppress(sqlite3.OperationalError):
            trial.execute("SELECT * FROM json_each('[]')")
            return
    raise StartupError(
        f"Stepwire needs SQLite {'.'.join(map(str, LOWEST_VERSION))} or later, with its JSON "
        f"functions, and this Python has {sqlite3.sqlite_version}. Use another, or PostgreSQL."
    )
