"""What the service needs of a database, be it SQLite or PostgreSQL.

A query is a plain function of a SQLAlchemy connection, written once for both.
"""

from __future__ import annotations

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeAlias, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError

from stepwire_server.errors import StartupError, Unavailable
from stepwire_server.storage.failures import MOST_TRIES, Overdue, Rejected
from stepwire_server.storage.writer import Writer

T = TypeVar("T")
Query: TypeAlias = Callable[[sa.Connection], T]

RETRY_SECONDS = 0.2

_POSTGRES_SCHEME = re.compile(r"postgres(ql)?(\+\w+)?://")


class Database(ABC):
    """Its methods raise `Unavailable` for trouble that may pass. `failures.py` has its kinds.

    As text, it is its URL without any secret.
    """

    @abstractmethod
    async def read(self, query: Query[T]) -> T:
        """Run a query outside any transaction. It may be run again if its connection was dead."""

    @abstractmethod
    async def write(self, work: Callable[[Writer], T], *, hurried: bool = False) -> T:
        """Do the work, all or none, and return once it would survive a power loss.

        Work that others wait behind is `hurried`, and is given up sooner.
        """

    async def change_schema(self, work: Callable[[Writer], T]) -> T:
        """Like `write`, for work that may scan whole tables and take any length of time."""
        return await self.write(work)

    @abstractmethod
    async def scrub(self) -> None:
        """Rid the database's files of all that was ever deleted, if a client can do that."""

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
        if file := sqlite_file(url):
            from stepwire_server.storage.sqlite import Sqlite

            return Sqlite(file, busy_seconds=5 if on_own_thread else 0.05)
        try:
            from stepwire_server.storage.postgres import Postgres
            from stepwire_server.storage.postgres_url import PostgresUrl
        except ImportError:
            raise StartupError(
                "PostgreSQL needs Stepwire's extra `postgres`: install it."
            ) from None
        if direct_url and sqlite_file(direct_url):
            raise StartupError("The direct database URL must be postgresql://user@host/database.")
        return Postgres(PostgresUrl(url), PostgresUrl(direct_url) if direct_url else None)


def sqlite_file(url: str) -> Path | None:
    """The file that the URL names, or None if it is one of PostgreSQL."""
    if _POSTGRES_SCHEME.match(url):
        return None
    try:
        parsed = sa.make_url(url)
    except (ArgumentError, ValueError):
        parsed = sa.URL.create("unknown")
    if parsed.get_backend_name() == "sqlite" and parsed.database not in (None, "", ":memory:"):
        return Path(parsed.database or "")
    raise StartupError(
        "The database URL must be sqlite:///path/to/file.db or postgresql://user@host/database."
    )


async def retry_while_unavailable(attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeat `attempt()` through any outage. One that keeps taking too long is `Rejected`."""
    overdue = 0
    while True:
        try:
            return await attempt()
        except Unavailable as failure:
            overdue = overdue + 1 if isinstance(failure, Overdue) else 0
            if overdue == MOST_TRIES:
                raise Rejected(failure) from failure
        await asyncio.sleep(RETRY_SECONDS)
