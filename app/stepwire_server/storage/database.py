"""What the service needs of a database, be it SQLite or PostgreSQL.

A query is a plain function of a SQLAlchemy connection, written once for both.
"""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeAlias, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError

from stepwire_server.errors import StartupError, Unavailable
from stepwire_server.storage.writer import Writer

T = TypeVar("T")
Query: TypeAlias = Callable[[sa.Connection], T]

RETRY_SECONDS = 0.2


class Database(ABC):
    """Its methods raise `Unavailable` for trouble that is the database's, not the query's."""

    url: sa.URL

    @abstractmethod
    async def read(self, query: Query[T]) -> T:
        """Run a query outside any transaction. It may be run again if its connection was dead."""

    @abstractmethod
    async def write(self, work: Callable[[Writer], T]) -> T:
        """Do the work, all or none, and return once it would survive a power loss."""

    async def change_schema(self, work: Callable[[Writer], T]) -> T:
        """Like `write`, for work that may scan whole tables and take any length of time."""
        return await self.write(work)

    @abstractmethod
    async def end_stray_writes(self) -> None:
        """Wait until each write to a thread that is under way has been committed or undone.

        A lone server needs this because a write whose process or connection was lost may still
        commit, or keep its locks for hours.
        """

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
            from stepwire_server.storage.sqlite import Sqlite

            return Sqlite(parsed, busy_seconds=5 if on_own_thread else 0.05)
        try:
            from stepwire_server.storage.postgres import Postgres
        except ImportError:
            raise StartupError(
                "PostgreSQL needs Stepwire's extra `postgres`: install it."
            ) from None
        return Postgres(parsed, parse_url(direct_url) if direct_url else None)

    def __str__(self) -> str:
        return printable(self.url)


def printable(url: sa.URL) -> str:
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


async def retry_while_unavailable(attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeat `attempt()` until it does not raise `Unavailable`."""
    while True:
        with suppress(Unavailable):
            return await attempt()
        await asyncio.sleep(RETRY_SECONDS)
