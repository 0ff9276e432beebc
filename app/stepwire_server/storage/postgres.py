"""PostgreSQL, directly or through a pooler. Needs the extra `postgres`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from datetime import datetime
from functools import partial
from time import monotonic
from typing import Any, TypeVar

import asyncpg
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from stepwire_server.errors import StartupError, Unavailable
from stepwire_server.storage import tables
from stepwire_server.storage.database import RETRY_SECONDS, Database, Query
from stepwire_server.storage.failures import Overdue
from stepwire_server.storage.postgres_failures import translated, was_undone
from stepwire_server.storage.postgres_lock import ServerLock
from stepwire_server.storage.postgres_pool import Pool, Purpose
from stepwire_server.storage.postgres_schema import own_schema
from stepwire_server.storage.postgres_sessions import (
    APPLICATION_NAME,
    connect,
    is_over_limit,
)
from stepwire_server.storage.postgres_url import PostgresUrl
from stepwire_server.storage.postgres_writer import PLANNER_SETTINGS, PostgresWriter
from stepwire_server.storage.writer import VersionConflict, Writer

T = TypeVar("T")

_WRITERS = sa.text(f"""
    SELECT DISTINCT pid FROM pg_stat_activity JOIN pg_locks USING (pid)
    WHERE datname = current_database() AND usename = session_user
      AND application_name = '{APPLICATION_NAME}' AND xact_start < :since
      AND relation = '{tables.threads.name}'::regclass
      AND mode IN ('RowShareLock', 'RowExclusiveLock')
""")


class Postgres(Database):
    _STRAY_SECONDS = 2
    _READ_SECONDS = 15
    _WRITE_SECONDS = 60
    _LOCK_WAIT_SECONDS = 5
    _HURRIED_WRITE_SECONDS = 10
    _HURRIED_LOCK_WAIT_SECONDS = 0.25

    def __init__(self, url: PostgresUrl, direct_url: PostgresUrl | None) -> None:
        self._url = url
        self._direct_url = direct_url or url
        self._pool = Pool(_engine(url, is_pooler=url.is_pooler or url != self._direct_url))
        self._reading = Purpose(connections=4)
        self._writing = Purpose(connections=2, settings=PLANNER_SETTINGS)
        self._lock = ServerLock(self._connect_directly, str(self._direct_url))
        self._has_compared_schemas = self._direct_url == url

    def __str__(self) -> str:
        return str(self._url)

    async def read(self, query: Query[T]) -> T:
        try:
            return await self._read(query)
        except Overdue:
            await self._check_that_reads_work()
            raise
        except Unavailable:  # The connection may have died in a restart of the database.
            return await self._read(query)

    async def write(self, work: Callable[[Writer], T], *, hurried: bool = False) -> T:
        lock_seconds = self._HURRIED_LOCK_WAIT_SECONDS if hurried else self._LOCK_WAIT_SECONDS
        seconds = self._HURRIED_WRITE_SECONDS if hurried else self._WRITE_SECONDS
        return await self._write(self._writing, work, lock_seconds, seconds)

    async def change_schema(self, work: Callable[[Writer], T]) -> T:
        # It needs the default planner, and must work with no connection to spare.
        await self._pool.close_idle()
        try:
            return await self._write(Purpose(connections=1), work, lock_seconds=0, seconds=None)
        finally:
            await self._pool.close_idle()

    async def scrub(self) -> None:
        """Nothing to do: old rows and the WAL are up to the database's operator."""

    async def end_stray_writes(self) -> None:
        find = partial(_find_writers, since=await self.read(_read_clock))
        deadline = monotonic() + self._STRAY_SECONDS
        while pids := await self.read(find) - self._pool.busy_pids():
            if monotonic() > deadline:
                await self.read(partial(_end_sessions, pids=pids))
            await asyncio.sleep(RETRY_SECONDS)

    async def lock(self, *, shared: bool = False) -> bool:
        with translated():
            is_taken = await self._lock.take(shared=shared)
        if is_taken and not self._has_compared_schemas:
            await self._compare_schemas()
        return is_taken

    async def close(self) -> None:
        await self._lock.close()
        await self._pool.close_idle()

    @asynccontextmanager
    async def direct_connection(self) -> AsyncIterator[asyncpg.Connection]:
        """An asyncpg connection that bypasses any pooler, for listening."""
        try:
            with translated():
                connection = await self._connect_directly()
                try:
                    yield connection
                finally:
                    connection.terminate()
        except Overdue as overdue:  # Its statements are small, so none is to blame.
            raise Unavailable(overdue.cause) from overdue

    async def _connect_directly(self) -> asyncpg.Connection:
        try:
            return await connect(self._direct_url, command_timeout=self._READ_SECONDS)
        except Unavailable as refusal:
            if is_over_limit(refusal):
                await self._pool.make_room(refusal)
            raise

    async def _compare_schemas(self) -> None:
        schema = await self.read(own_schema)
        if schema != self._lock.schema:
            raise StartupError(
                f"The database URL leads to the schema {schema}, and the direct one to "
                f"{self._lock.schema}. Set the search_path for the role, which holds for both."
            )
        self._has_compared_schemas = True

    async def _check_that_reads_work(self) -> None:
        """A query is not to blame for its time if the database is silent, or a table is locked."""
        try:
            await self._read(_read_nothing)
        except Overdue as overdue:
            raise Unavailable(overdue.cause) from overdue

    async def _read(self, query: Query[T]) -> T:
        with translated():
            async with (
                self._pool.borrow(self._reading) as pooled,
                asyncio.timeout(self._READ_SECONDS),
            ):
                return await pooled.connection.run_sync(query)

    async def _write(
        self,
        purpose: Purpose,
        work: Callable[[Writer], T],
        lock_seconds: float,
        seconds: float | None,
    ) -> T:
        writer: PostgresWriter | None = None

        def perform(connection: sa.Connection) -> T:
            nonlocal writer
            writer = PostgresWriter(connection, lock_seconds)
            try:
                return writer.perform(work)
            except BaseException as error:
                if not isinstance(error, VersionConflict):
                    connection.invalidate()  # Dropping the connection undoes any open transaction.
                raise

        try:
            with translated():
                async with self._pool.borrow(purpose) as pooled, asyncio.timeout(seconds):
                    return await pooled.connection.run_sync(perform)
        except Unavailable as failure:
            if writer:
                failure.in_doubt = writer.may_have_committed and not was_undone(failure)
            raise


def _engine(url: PostgresUrl, *, is_pooler: bool) -> AsyncEngine:
    arguments: dict[str, Any] = {"async_creator_fn": partial(connect, url)}
    if is_pooler:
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
        poolclass=sa.NullPool,
        hide_parameters=True,
    )


def _read_nothing(connection: sa.Connection) -> None:
    connection.exec_driver_sql(f"SELECT FROM {', '.join(tables.metadata.tables)} WHERE false")


def _read_clock(connection: sa.Connection) -> datetime:
    return connection.scalars(sa.select(sa.func.now())).one()


def _find_writers(connection: sa.Connection, since: datetime) -> set[int]:
    """Our sessions that are writing to a thread, in a transaction that began before `since`."""
    return set(connection.scalars(_WRITERS, {"since": since}))


def _end_sessions(connection: sa.Connection, pids: Collection[int]) -> None:
    for pid in pids:
        connection.execute(sa.select(sa.func.pg_terminate_backend(pid)))
