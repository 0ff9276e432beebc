"""PostgreSQL, directly or through a pooler. Needs the extra `postgres`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from time import monotonic
from typing import Any, TypeVar

import asyncpg
import sqlalchemy as sa
from sqlalchemy.util import await_, greenlet_spawn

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
    """Queries are plain functions, so each runs in a greenlet that suspends for the driver.

    SQLAlchemy's `AsyncEngine` would take three greenlets and a task for that, and import the ORM.
    """

    # SQLSTATE classes: connection, authorization, no such database, deadlock, resources, locks,
    # operator intervention, system; then a read-only standby, and a limit on idle transactions.
    _OUTAGES = ("08", "28", "3D", "40", "53", "55", "57", "58", "25006", "25P03")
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
        sa.event.listen(self._writers, "connect", _set_up_planner)
        self._lock = ServerLock(self._connect_directly, printable(self.direct_url))

    async def read(self, query: Query[T]) -> T:
        try:
            return await greenlet_spawn(self._read, query)
        except Unavailable as outage:
            if isinstance(outage.__cause__, TimeoutError):
                raise
        # It may have been a pooled connection from before a restart.
        return await greenlet_spawn(self._read, query)

    async def write(self, work: Callable[[Writer], T]) -> T:
        return await greenlet_spawn(self._write, work)

    async def end_stray_writes(self) -> None:
        def end(connection: sa.Connection) -> None:
            since = {"since": connection.scalar(sa.select(sa.func.now()))}
            deadline = monotonic() + self._STRAY_SECONDS
            while pids := connection.scalars(_WRITERS, since).all():
                for pid in pids if monotonic() > deadline else ():
                    connection.execute(sa.select(sa.func.pg_terminate_backend(pid)))
                await_(asyncio.sleep(RETRY_SECONDS))

        await self.read(end)

    async def lock(self, *, shared: bool = False) -> bool:
        with self._translated():
            return await self._lock.take(shared=shared)

    async def close(self) -> None:
        self._lock.release()
        for engine in (self._readers, self._writers):
            await greenlet_spawn(engine.dispose)

    @asynccontextmanager
    async def direct_connection(self) -> AsyncIterator[asyncpg.Connection]:
        """An asyncpg connection past any pooler, for listening."""
        with self._translated():
            connection = await self._connect_directly()
            try:
                yield connection
            finally:
                connection.terminate()

    async def _connect_directly(self) -> asyncpg.Connection:
        try:
            return await asyncpg.connect(**self._connect_arguments(self.direct_url))
        except (asyncpg.PostgresError, ValueError) as refusal:  # Of a parameter in the URL.
            raise Unavailable(str(refusal)) from refusal

    def _read(self, query: Query[T]) -> T:
        with self._translated(), self._readers.connect() as connection:
            return query(connection)

    def _write(self, work: Callable[[Writer], T]) -> T:
        with self._translated(), self._writers.connect() as connection:
            writer = PostgresWriter(connection)
            try:
                with self._translated():
                    return writer.perform(work)
            except BaseException as error:
                if not isinstance(error, VersionConflict):
                    connection.invalidate()  # That undoes a transaction, in whatever state.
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

    def _engine(self, url: sa.URL, seconds: float, connections: int) -> sa.Engine:
        arguments = self._connect_arguments(url) | {"command_timeout": seconds}
        if url != self.direct_url or url.query.get("pgbouncer") == "true":
            # A pooler may run each transaction on another connection, where a named statement
            # would be unknown, and leave it behind on the last one.
            arguments |= {
                "statement_cache_size": 0,
                "prepared_statement_cache_size": 0,
                "prepared_statement_name_func": lambda: "",
            }
        return sa.create_engine(
            "postgresql+asyncpg://",
            connect_args=arguments,
            isolation_level="AUTOCOMMIT",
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
                # What a connection raises that has been closed, or is just being told so.
                or type(error) in (asyncpg.InterfaceError, asyncpg.InternalClientError)
                or getattr(error, "connection_invalidated", False)
                or (getattr(cause, "sqlstate", None) or "").startswith(self._OUTAGES)
            ):
                reason = str(cause).partition("\n")[0] or type(cause).__name__
                raise Unavailable(reason) from error
            raise


def _set_up_planner(connection: Any, _: object) -> None:
    statement = PLANNER_SETTINGS.format(pid=connection.driver_connection.get_server_pid())
    connection.run_async(lambda driver: driver.execute(statement))
