"""Connections, and all that differs between SQLite and PostgreSQL.

A query is a plain function of a SQLAlchemy connection, written once for both.
"""

from __future__ import annotations

import asyncio
import json
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError

from stepwire_server.errors import StartupError, Unavailable

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

T = TypeVar("T")
Query: TypeAlias = Callable[[sa.Connection], T]

RETRY_SECONDS = 0.2

SERVER_LOCK = 0x53746570_00000001
MIGRATION_LOCK = 0x53746570_00000002
APPLICATION_NAME = "stepwire"
"""Marks our sessions in `pg_stat_activity`."""

_THIS_SESSION = sa.text(
    "SELECT pid, backend_start FROM pg_stat_activity WHERE pid = pg_backend_pid()"
)
_END_SESSION = sa.text(
    "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
    "WHERE pid = :pid AND backend_start = :backend_start"
)


class Database(ABC):
    """Its methods raise `Unavailable` for trouble that is the database's, not the query's."""

    url: sa.URL

    @abstractmethod
    async def read(self, query: Query[T]) -> T:
        """Run a query outside any transaction."""

    @abstractmethod
    async def write(self, query: Query[T]) -> T:
        """Run a query in a transaction, and return once that would survive a power loss."""

    @abstractmethod
    async def lock(self, *, shared: bool = False) -> bool:
        """Take the lock that keeps out other servers, or make sure that it is still held."""

    @abstractmethod
    async def close(self) -> None: ...

    @staticmethod
    def open(url: str, *, direct_url: str | None = None, on_own_thread: bool = False) -> Database:
        """`direct_url` is for connections that keep state, when `url` leads through a pooler."""
        parsed = parse_url(url)
        if parsed.get_backend_name() == "sqlite":
            return Sqlite(parsed, busy_seconds=5 if on_own_thread else 0.05)
        return Postgres(parsed, parse_url(direct_url) if direct_url else None)

    def __str__(self) -> str:
        return _printable(self.url)


def _printable(url: sa.URL) -> str:
    return url.set(query={}).render_as_string(hide_password=True)


def parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    backend = url.get_backend_name()
    if backend == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    if backend in ("postgres", "postgresql"):
        return url.set(drivername="postgresql")
    raise StartupError(
        "The database URL must be sqlite:///path/to/file.db or postgresql://user@host/database."
    )


async def patiently(attempt: Callable[[], Any]) -> Any:
    """Await `attempt()` again and again, until the database is there for it."""
    while True:
        with suppress(Unavailable):
            return await attempt()
        await asyncio.sleep(RETRY_SECONDS)


class Dialect:
    """The SQL that the two databases spell differently."""

    def __init__(self, name: str) -> None:
        self.is_postgres = name == "postgresql"

    def insert(self, table: sa.Table) -> Any:
        """An INSERT that can say what to do on a conflict."""
        if self.is_postgres:
            from sqlalchemy.dialects import postgresql

            return postgresql.insert(table)
        from sqlalchemy.dialects import sqlite

        return sqlite.insert(table)

    def among(self, column: sa.Column[Any], parameter: str) -> sa.ColumnElement[bool]:
        """`column IN parameter`, as one statement for any number of values. See `array`."""
        if self.is_postgres:
            element = sa.BigInteger if isinstance(column.type, sa.Integer) else sa.Text
            return column == sa.any_(sa.bindparam(parameter, type_=sa.ARRAY(element)))
        elements = sa.func.json_each(sa.bindparam(parameter)).table_valued("value")
        return column.in_(sa.select(elements.c.value))

    def array(self, values: Collection[Any]) -> Any:
        return list(values) if self.is_postgres else json.dumps(list(values))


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
        self._committer = ThreadPoolExecutor(1, "stepwire-commit")
        self._writing = asyncio.Lock()
        self._server_lock: sqlite3.Connection | None = None

    async def read(self, query: Query[T]) -> T:
        with self._translated():
            return query(self._connection("reader"))

    async def write(self, query: Query[T]) -> T:
        async with self._writing:
            with self._translated():
                connection = self._connection("writer")
                try:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                    result = query(connection)
                except BaseException:
                    connection.rollback()
                    raise
            with self._translated(in_doubt=True):
                await asyncio.get_running_loop().run_in_executor(self._committer, self._commit)
            return result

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
        self._committer.shutdown()
        for connection in (*self._connections.values(), self._server_lock):
            if connection is not None:
                connection.close()

    def _commit(self) -> None:
        connection = self._connections["writer"]
        try:
            connection.commit()
        except DBAPIError:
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


class Postgres(Database):
    # SQLSTATE classes: connection, authorization, no such database, resources, operator
    # intervention, system; then a read-only standby, and a transaction left idle for too long.
    _OUTAGES = ("08", "28", "3D", "53", "55", "57", "58", "25006", "25P03")
    # Hosted databases put these in their URLs for other clients. asyncpg would take them for
    # settings of the server, which refuses them.
    _IGNORED_PARAMETERS = (
        "channel_binding",
        "connect_timeout",
        "gssencmode",
        "keepalives",
        "keepalives_count",
        "keepalives_idle",
        "keepalives_interval",
        "pgbouncer",
    )
    _CONNECT_SECONDS = 5
    _PROBE_SECONDS = 3
    _READ_SECONDS = 15
    _WRITE_SECONDS = 60

    def __init__(self, url: sa.URL, direct_url: sa.URL | None) -> None:
        self.url = url
        self.direct_url = direct_url or url
        self._readers = self._engine(
            url, self._READ_SECONDS, pool_size=4, isolation_level="AUTOCOMMIT"
        )
        self._writers = self._engine(url, self._WRITE_SECONDS, pool_size=2)
        self._keeper = self._engine(
            self.direct_url, self._READ_SECONDS, pool_size=1, isolation_level="AUTOCOMMIT"
        )
        self._server_lock: AsyncConnection | None = None
        self._lock_session: dict[str, Any] | None = None
        self._is_checked = False

    async def read(self, query: Query[T]) -> T:
        try:
            return await self._read_once(query)
        except Unavailable as outage:
            if isinstance(outage.__cause__, TimeoutError):
                raise
            return await self._read_once(
                query
            )  # Perhaps a pooled connection from before a restart.

    async def write(self, query: Query[T]) -> T:
        with self._translated():
            async with self._writers.connect() as connection:
                result = await connection.run_sync(query)
                with self._translated(in_doubt=True):
                    await connection.commit()
                return result

    async def lock(self, *, shared: bool = False) -> bool:
        take = sa.func.pg_try_advisory_lock_shared if shared else sa.func.pg_try_advisory_lock
        if not self._is_checked:
            await self._check_direct()
            self._is_checked = True
        try:
            with self._translated():
                self._server_lock = self._server_lock or await self._new_lock_session()
                return bool(await self._server_lock.scalar(sa.select(take(SERVER_LOCK))))
        except Unavailable:
            if self._server_lock:
                await self._server_lock.invalidate()
            self._server_lock = None
            raise

    async def close(self) -> None:
        if self._server_lock:
            await self._server_lock.invalidate()
        for engine in (self._readers, self._writers, self._keeper):
            await engine.dispose()

    @asynccontextmanager
    async def direct_connection(self) -> AsyncIterator[Any]:
        """An asyncpg connection past any pooler, for listening."""
        import asyncpg

        with self._translated():
            try:
                connection = await asyncpg.connect(**self._connect_arguments(self.direct_url))
            except (asyncpg.PostgresError, ValueError) as refusal:  # Of a parameter in the URL.
                raise Unavailable(str(refusal)) from refusal
            try:
                yield connection
            finally:
                connection.terminate()

    async def _new_lock_session(self) -> AsyncConnection:
        """If only our end of the last one was cut, the database still holds the lock for it."""
        connection = await self._keeper.connect()
        if self._lock_session:
            await connection.execute(_END_SESSION, self._lock_session)
        self._lock_session = (await connection.execute(_THIS_SESSION)).one()._asdict()
        return connection

    async def _read_once(self, query: Query[T]) -> T:
        with self._translated():
            async with self._readers.connect() as connection:
                return await connection.run_sync(query)

    async def _check_direct(self) -> None:
        """Refuse a pooler in transaction mode, where locks and listening would silently fail."""
        async with self.direct_connection() as listener:
            # Only through a proxy does the process id differ from the one given at connecting.
            # A statement without parameters is not prepared, so any pooler passes it on.
            same = f"SELECT WHERE pg_backend_pid() = {listener.get_server_pid()}"
            if await listener.execute(same) == "SELECT 1":
                return
            heard = asyncio.Event()
            await listener.add_listener("stepwire_probe", lambda *_: heard.set())
            async with self.direct_connection() as notifier:
                await notifier.execute("NOTIFY stepwire_probe")
            with suppress(TimeoutError):
                await asyncio.wait_for(heard.wait(), self._PROBE_SECONDS)
                return
        raise StartupError(
            f"{_printable(self.direct_url)} leads to a pooler in transaction mode, which can't "
            "hold a lock or listen. Keep it as the database URL, and set "
            "STEPWIRE_DIRECT_DATABASE_URL to PostgreSQL's own address."
        )

    def _connect_arguments(self, url: sa.URL) -> dict[str, Any]:
        # asyncpg reads the URL itself, since it knows most of libpq's parameters, such as sslmode.
        known = url.difference_update_query(self._IGNORED_PARAMETERS)
        return {
            "dsn": known.render_as_string(hide_password=False),
            "timeout": self._CONNECT_SECONDS,
            "command_timeout": self._READ_SECONDS,
            "server_settings": {"application_name": APPLICATION_NAME},
        }

    def _engine(self, url: sa.URL, seconds: float, **options: Any) -> AsyncEngine:
        try:
            import asyncpg  # noqa: F401
            from sqlalchemy.ext.asyncio import create_async_engine
        except ImportError:
            raise StartupError(
                "PostgreSQL needs Stepwire's extra `postgres`: install it."
            ) from None
        arguments = self._connect_arguments(url) | {"command_timeout": seconds}
        if url != self.direct_url:
            # A pooler may run each transaction on another connection, where a named statement
            # would be unknown, and leave it behind on the last one.
            arguments |= {
                "statement_cache_size": 0,
                "prepared_statement_cache_size": 0,
                "prepared_statement_name_func": lambda: "",
            }
        return create_async_engine(
            "postgresql+asyncpg://",
            connect_args=arguments,
            max_overflow=0,
            hide_parameters=True,
            **options,
        )

    @contextmanager
    def _translated(self, *, in_doubt: bool = False) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            import asyncpg

            cause = getattr(error, "orig", error)
            if (
                isinstance(error, OSError | sa.exc.TimeoutError)
                # What a connection raises that has been closed, or is just being told so.
                or type(error) in (asyncpg.InterfaceError, asyncpg.InternalClientError)
                or getattr(error, "connection_invalidated", False)
                or (getattr(cause, "sqlstate", None) or "").startswith(self._OUTAGES)
            ):
                reason = str(cause).partition("\n")[0] or type(cause).__name__
                raise Unavailable(reason, in_doubt=in_doubt) from error
            raise
