"""PostgreSQL, directly or through a pooler. Needs the extra `postgres`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime
from functools import partial
from time import monotonic
from typing import Any, TypeVar

import asyncpg
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from stepwire_server.errors import Unavailable
from stepwire_server.storage.database import RETRY_SECONDS, Database, Query, printable
from stepwire_server.storage.postgres_lock import ServerLock
from stepwire_server.storage.postgres_writer import PLANNER_SETTINGS, PostgresWriter
from stepwire_server.storage.tables import threads
from stepwire_server.storage.writer import VersionConflict, Writer

T = TypeVar("T")

APPLICATION_NAME = "stepwire"
"""Marks our sessions in `pg_stat_activity`."""

_WRITERS = sa.text(f"""
    SELECT DISTINCT pid FROM pg_stat_activity JOIN pg_locks USING (pid)
    WHERE datname = current_database() AND usename = session_user
      AND application_name = '{APPLICATION_NAME}' AND xact_start < :since
      AND relation = '{threads.name}'::regclass AND mode IN ('RowShareLock', 'RowExclusiveLock')
""")


class Postgres(Database):
    """Reads and writes have a pool each, so that neither waits for the other's connections."""

    # The SQLSTATE codes, or classes of them, that are the database's trouble and not the query's.
    _OUTAGES = (
        "08",  # Connection failed
        "25006",  # Read-only, as a standby is
        "25P03",  # Idle in a transaction for too long
        "28",  # Authorization refused
        "3D",  # No such database
        "40",  # Deadlock or serialization failure
        "53",  # Out of resources
        "55",  # Lock or object not available
        "57",  # Cancelled or shut down
        "58",  # System error
    )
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
    _STRAY_SECONDS = 2
    _READ_SECONDS = 15
    _WRITE_SECONDS = 60

    def __init__(self, url: sa.URL, direct_url: sa.URL | None) -> None:
        self.url = url
        self.direct_url = direct_url or url
        self._readers = self._engine(url, self._READ_SECONDS, connections=4)
        self._writers = self._engine(url, self._WRITE_SECONDS, connections=2)
        sa.event.listen(self._writers.sync_engine, "connect", _set_up_planner)
        self._lock = ServerLock(self._connect_directly, printable(self.direct_url))

    async def read(self, query: Query[T]) -> T:
        try:
            return await self._run(self._readers, query)
        except Unavailable as outage:
            if isinstance(outage.__cause__, TimeoutError):
                raise
        # Try once more: the pooled connection may have died in a restart of the database.
        return await self._run(self._readers, query)

    async def write(self, work: Callable[[Writer], T]) -> T:
        return await self._run(self._writers, partial(self._write, work))

    async def change_schema(self, work: Callable[[Writer], T]) -> T:
        # The writers' connections have a time limit, and planner settings that avoid table scans.
        engine = self._engine(self.url, timeout=None, connections=1)
        try:
            return await self._run(engine, partial(self._write, work))
        finally:
            await engine.dispose()

    async def end_stray_writes(self) -> None:
        since = await self.read(_read_clock)
        deadline = monotonic() + self._STRAY_SECONDS
        while pids := await self.read(partial(_find_writers, since=since)):
            if monotonic() > deadline:
                await self.read(partial(_end_sessions, pids=pids))
            await asyncio.sleep(RETRY_SECONDS)

    async def lock(self, *, shared: bool = False) -> bool:
        with self._translated():
            return await self._lock.take(shared=shared)

    async def close(self) -> None:
        self._lock.release()
        for engine in (self._readers, self._writers):
            await engine.dispose()

    @asynccontextmanager
    async def direct_connection(self) -> AsyncIterator[asyncpg.Connection]:
        """An asyncpg connection that bypasses any pooler, for listening."""
        with self._translated():
            connection = await self._connect_directly()
            try:
                yield connection
            finally:
                connection.terminate()

    async def _connect_directly(self) -> asyncpg.Connection:
        try:
            return await asyncpg.connect(**self._connect_arguments(self.direct_url))
        except (asyncpg.PostgresError, ValueError) as refusal:  # The URL has a bad parameter.
            raise Unavailable(str(refusal)) from refusal

    async def _run(self, engine: AsyncEngine, query: Query[T]) -> T:
        with self._translated():
            connection = await engine.connect()
            # `async with` would close the connection in a task and a greenlet of their own.
            return await connection.run_sync(_run_and_close, query)

    def _write(self, work: Callable[[Writer], T], connection: sa.Connection) -> T:
        writer = PostgresWriter(connection)
        try:
            with self._translated():
                return writer.perform(work)
        except BaseException as error:
            if not isinstance(error, VersionConflict):
                connection.invalidate()  # Dropping the connection undoes any open transaction.
            if isinstance(error, Unavailable):
                error.in_doubt = writer.may_have_committed
            raise

    def _connect_arguments(self, url: sa.URL) -> dict[str, Any]:
        # asyncpg reads the URL itself, since it knows most of libpq's parameters, such as sslmode.
        known = url.difference_update_query(self._IGNORED_PARAMETERS)
        return {
            "dsn": known.render_as_string(hide_password=False),
            "timeout": self._CONNECT_SECONDS,
            "command_timeout": self._READ_SECONDS,
            "server_settings": {"application_name": APPLICATION_NAME},
        }

    def _engine(self, url: sa.URL, timeout: float | None, connections: int) -> AsyncEngine:
        arguments = self._connect_arguments(url) | {"command_timeout": timeout}
        if url != self.direct_url or url.query.get("pgbouncer") == "true":
            # Use no named statements: a pooler may run each transaction on another connection,
            # which would not know the name, while the statement stayed behind on the first.
            arguments |= {
                "statement_cache_size": 0,
                "prepared_statement_cache_size": 0,
                "prepared_statement_name_func": lambda: "",
            }
        return create_async_engine(
            "postgresql+asyncpg://",
            connect_args=arguments,
            isolation_level="AUTOCOMMIT",
            pool_reset_on_return=None,  # No connection comes back with a transaction open.
            pool_size=connections,
            pool_use_lifo=True,
            max_overflow=0,
            hide_parameters=True,
        )

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = getattr(error, "orig", error)
            if (
                isinstance(error, OSError | sa.exc.TimeoutError)
                # asyncpg raises these when the connection is closed, or closes during the call.
                or type(error) in (asyncpg.InterfaceError, asyncpg.InternalClientError)
                or getattr(error, "connection_invalidated", False)
                or (getattr(cause, "sqlstate", None) or "").startswith(self._OUTAGES)
            ):
                reason = str(cause).partition("\n")[0] or type(cause).__name__
                raise Unavailable(reason) from error
            raise


def _run_and_close(connection: sa.Connection, query: Query[T]) -> T:
    with connection:
        return query(connection)


def _read_clock(connection: sa.Connection) -> datetime:
    return connection.scalars(sa.select(sa.func.now())).one()


def _find_writers(connection: sa.Connection, since: datetime) -> Sequence[int]:
    """Our sessions that are writing to a thread, in a transaction that began before `since`."""
    return connection.scalars(_WRITERS, {"since": since}).all()


def _end_sessions(connection: sa.Connection, pids: Sequence[int]) -> None:
    for pid in pids:
        connection.execute(sa.select(sa.func.pg_terminate_backend(pid)))


def _set_up_planner(connection: Any, _: object) -> None:
    statement = PLANNER_SETTINGS.format(pid=connection.driver_connection.get_server_pid())
    connection.run_async(lambda driver: driver.execute(statement))
