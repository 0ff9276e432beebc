"""The advisory lock with which a lone server keeps out others, and a cluster a lone server.

Each schema has its own. The database ends a holder's session once it has been silent for a while,
since a machine that dies closes no connection.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import asyncpg

from stepwire_server.errors import StartupError, Unavailable
from stepwire_server.loops import BackgroundTasks
from stepwire_server.storage.postgres_failures import translated
from stepwire_server.storage.postgres_schema import SCHEMA_NUMBER
from stepwire_server.storage.postgres_sessions import SESSION_SETTINGS, set_all

SERVER_LOCK = 0x53746570_00000001

_KEY = f"{SERVER_LOCK} + (({SCHEMA_NUMBER}) << 8)"
_SILENCE_SECONDS = 30
_HEARTBEAT_SECONDS = 5
_ANSWER_SECONDS = 5
_PROBE_SECONDS = 3
_THIS_SESSION = "SELECT pid, backend_start FROM pg_stat_activity WHERE pid = pg_backend_pid()"
_END_SESSION = (
    "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
    "WHERE pid = $1 AND backend_start = $2"
)


class ServerLock:
    """It lasts as long as its connection. `connect` makes one to `address`, past any pooler."""

    def __init__(self, connect: Callable[[], Awaitable[asyncpg.Connection]], address: str) -> None:
        self.schema: str | None = None
        """The one that it locks, once it has been taken."""
        self._connect = connect
        self._address = address
        self._connection: asyncpg.Connection | None = None
        self._session: asyncpg.Record | None = None
        self._one_at_a_time = asyncio.Lock()
        self._heartbeats = BackgroundTasks()

    async def take(self, *, shared: bool) -> bool:
        function = "pg_try_advisory_lock_shared" if shared else "pg_try_advisory_lock"
        async with self._one_at_a_time:
            try:
                if self._connection is None:
                    self._connection = await self._connect()
                    await self._begin_session(self._connection)
                # Without a schema there is nothing to lock, and the migration says so.
                taking = f"SELECT coalesce({function}({_KEY}), true)"
                return bool(await self._connection.fetchval(taking, timeout=_ANSWER_SECONDS))
            except BaseException:
                self._release()
                raise

    async def close(self) -> None:
        await self._heartbeats.cancel()
        self._release()

    def _release(self) -> None:
        if self._connection:
            self._connection.terminate()
        self._connection = None

    async def _send_heartbeats(self, connection: asyncpg.Connection) -> None:
        """They keep the lock through work of any length, such as a migration."""
        while not connection.is_closed():
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            with suppress(Unavailable), translated():
                async with self._one_at_a_time:
                    await connection.execute("SELECT", timeout=_ANSWER_SECONDS)

    async def _begin_session(self, connection: asyncpg.Connection) -> None:
        if self._session:  # If only our end of it was cut, the database still holds its lock.
            await connection.execute(_END_SESSION, *self._session)
        elif not await self._has_own_session(connection):
            raise StartupError(
                f"{self._address} leads to a pooler in transaction mode, which can't hold a lock "
                "or listen. Keep it as the database URL, and set STEPWIRE_DIRECT_DATABASE_URL to "
                "PostgreSQL's own address."
            )
        self._session = await connection.fetchrow(_THIS_SESSION)
        self.schema = await connection.fetchval("SELECT current_schema()")
        lease = {"idle_session_timeout": f"{_SILENCE_SECONDS}s"}
        await connection.execute(set_all(SESSION_SETTINGS | lease))
        self._heartbeats.spawn(self._send_heartbeats(connection))

    async def _has_own_session(self, connection: asyncpg.Connection) -> bool:
        # Only through a proxy does the process id differ from the one given at connecting.
        # A statement without parameters is not prepared, so any pooler passes it on.
        same = f"SELECT WHERE pg_backend_pid() = {connection.get_server_pid()}"
        if await connection.execute(same) == "SELECT 1":
            return True
        heard = asyncio.Event()
        await connection.add_listener("stepwire_probe", lambda *_: heard.set())
        notifier = await self._connect()
        try:
            await notifier.execute("NOTIFY stepwire_probe")
        finally:
            notifier.terminate()
        with suppress(TimeoutError):
            await asyncio.wait_for(heard.wait(), _PROBE_SECONDS)
        return heard.is_set()
