"""PostgreSQL, directly or through a pooler. Needs the extra `postgres`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, TypeVar

import asyncpg
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine
from sqlalchemy.util import greenlet_spawn

from stepwire_server.errors import StartupError, Unavailable
from stepwire_server.storage.database import Database, Query, printable
from stepwire_server.storage.postgres_writer import PLANNER_SETTINGS, PostgresWriter
from stepwire_server.storage.writer import Outdated, Writer

T = TypeVar("T")

SERVER_LOCK = 0x53746570_00000001
APPLICATION_NAME = "stepwire"
"""Marks our sessions in `pg_stat_activity`."""

_THIS_SESSION = sa.text(
    "SELECT pid, backend_start FROM pg_stat_activity WHERE pid = pg_backend_pid()"
)
_END_SESSION = sa.text(
    "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
    "WHERE pid = :pid AND backend_start = :backend_start"
)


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
        self._readers = self._engine(url, self._READ_SECONDS, connections=4)
        self._writers = self._engine(url, self._WRITE_SECONDS, connections=2)
        self._keeper = self._engine(self.direct_url, self._READ_SECONDS, connections=1)
        if url == self.direct_url:  # A pooler would leave the settings to its other clients.
            sa.event.listen(self._writers.sync_engine, "connect", _set_up_planner)
        self._server_lock: AsyncConnection | None = None
        self._lock_session: dict[str, Any] | None = None
        self._is_checked = False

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

    def _read(self, query: Query[T]) -> T:
        with self._translated(), self._readers.sync_engine.connect() as connection:
            return query(connection)

    def _write(self, work: Callable[[Writer], T]) -> T:
        with self._translated(), self._writers.sync_engine.connect() as connection:
            writer = PostgresWriter(connection)
            try:
                with self._translated():
                    return writer.perform(work)
            except BaseException as error:
                if not isinstance(error, Outdated):
                    connection.invalidate()  # That undoes a transaction, in whatever state.
                if isinstance(error, Unavailable):
                    error.in_doubt = writer.may_have_committed
                raise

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
            f"{printable(self.direct_url)} leads to a pooler in transaction mode, which can't "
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

    def _engine(self, url: sa.URL, seconds: float, connections: int) -> AsyncEngine:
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
    connection.run_async(lambda driver: driver.execute(PLANNER_SETTINGS))
