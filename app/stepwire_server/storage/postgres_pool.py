"""The connections that a process keeps to PostgreSQL.

SQLAlchemy's pools can't make do with fewer connections than they were told, or put a time limit on
the check of an idle one.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from math import inf
from time import monotonic

import asyncpg
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from stepwire_server.errors import Unavailable
from stepwire_server.storage.postgres_failures import translated
from stepwire_server.storage.postgres_sessions import configure, is_over_limit

log = logging.getLogger(__name__)

_TRUSTED_IDLE_SECONDS = 5
"""A proxy may forget a connection that is idle for longer, and tell neither end."""
_PING_SECONDS = 2
_TURN_SECONDS = 30
_CONNECT_SECONDS = 60
_LIMITED_SECONDS = 10
"""How long after a refusal no more connections are asked for."""


class Purpose:
    """Each has a share of the pool, so that reads and writes don't wait for each other."""

    def __init__(self, connections: int, settings: dict[str, str] | None = None) -> None:
        self.settings = settings
        self.turns = asyncio.Semaphore(connections)


@dataclass(eq=False, slots=True)
class Pooled:
    purpose: Purpose
    connection: AsyncConnection
    driver: asyncpg.Connection
    idle_since: float = inf


class Pool:
    """At the database's limit of connections, all purposes share those that are open."""

    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine
        self._open: set[Pooled] = set()
        self._idle: list[Pooled] = []
        self._has_changed = asyncio.Event()
        self._sharing = asyncio.Lock()
        self._limited_until = -inf

    @asynccontextmanager
    async def borrow(self, purpose: Purpose) -> AsyncIterator[Pooled]:
        """Leave no transaction open, or else invalidate the connection."""
        pooled = await self._take(purpose)
        try:
            yield pooled
        finally:
            purpose.turns.release()
            await self._put_back(pooled)

    def busy_pids(self) -> set[int]:
        return {pooled.driver.get_server_pid() for pooled in self._open.difference(self._idle)}

    async def make_room(self, refusal: Unavailable) -> None:
        """For a connection outside the pool, which the database has refused."""
        self._note_limit(refusal)
        await self.close_idle()

    async def close_idle(self) -> None:
        while self._idle:
            await self._discard(self._idle.pop())

    async def _take(self, purpose: Purpose) -> Pooled:
        try:
            async with asyncio.timeout(_TURN_SECONDS if purpose.turns.locked() else None):
                await purpose.turns.acquire()
        except TimeoutError:
            raise Unavailable("every connection is busy") from None
        try:
            while not (pooled := await self._find(purpose)):
                pass
        except BaseException:
            purpose.turns.release()
            raise
        return pooled

    async def _find(self, purpose: Purpose) -> Pooled | None:
        """None means that things have changed, and it is worth asking again."""
        if self._open and monotonic() < self._limited_until:
            return await self._share()
        for pooled in reversed(self._idle):
            if pooled.purpose is purpose:
                self._idle.remove(pooled)
                return await self._if_alive(pooled)
        try:
            return await self._connect(purpose)
        except Unavailable as refusal:
            if is_over_limit(refusal):
                self._note_limit(refusal)
                if self._open:
                    return None
            raise

    async def _share(self) -> Pooled | None:
        async with self._sharing:  # First come, first served.
            while self._open and not self._idle:
                self._has_changed.clear()
                await self._has_changed.wait()
            return await self._if_alive(self._idle.pop()) if self._idle else None

    async def _connect(self, purpose: Purpose) -> Pooled:
        async with asyncio.timeout(_CONNECT_SECONDS):  # The engine makes queries of its own.
            connection = await self._engine.connect()
        driver = (await connection.get_raw_connection()).driver_connection
        self._open.add(pooled := Pooled(purpose, connection, driver))
        try:
            if purpose.settings:
                await configure(driver, purpose.settings)
        except BaseException:
            await self._discard(pooled)
            raise
        return pooled

    async def _if_alive(self, pooled: Pooled) -> Pooled | None:
        is_alive = False
        try:
            with suppress(Unavailable), translated():
                if monotonic() - pooled.idle_since > _TRUSTED_IDLE_SECONDS:
                    await pooled.driver.execute("SELECT", timeout=_PING_SECONDS)
                is_alive = not pooled.driver.is_closed()
        finally:
            if not is_alive:
                await self._lose(pooled)
        return pooled if is_alive else None

    async def _put_back(self, pooled: Pooled) -> None:
        if pooled.connection.invalidated or pooled.driver.is_closed():
            await self._lose(pooled)
        else:
            pooled.idle_since = monotonic()
            self._idle.append(pooled)
            self._has_changed.set()

    async def _lose(self, pooled: Pooled) -> None:
        """What has befallen it may have befallen the others, so they are checked before use."""
        for other in self._idle:
            other.idle_since = -inf
        await self._discard(pooled)

    async def _discard(self, pooled: Pooled) -> None:
        self._open.remove(pooled)
        self._has_changed.set()
        pooled.driver.terminate()
        await pooled.connection.invalidate()
        await pooled.connection.close()

    def _note_limit(self, refusal: Unavailable) -> None:
        if monotonic() > self._limited_until + _LIMITED_SECONDS:  # Once for as long as it lasts.
            log.warning(
                "The database refuses another connection: %s. Reads and writes share the %d open.",
                refusal.cause,
                len(self._open),
            )
        self._limited_until = monotonic() + _LIMITED_SECONDS
