"""The connection on which PgQueuer picks jobs and sends heartbeats.

PgQueuer's own drivers keep one connection for good. This one replaces a connection that is cut or
silent. It goes past any pool, so that heartbeats never wait behind other work.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack
from time import monotonic
from typing import Any, NoReturn, Self

import asyncpg
from pgqueuer.db import Driver

from stepwire_server.errors import Unavailable
from stepwire_server.storage.postgres import Postgres

log = logging.getLogger(__name__)


class ReconnectingDriver(Driver):
    """A statement raises `Unavailable` if it has no answer within `outage_seconds`.

    Its listeners hear only what this process delivers. Between processes, new jobs are announced
    by the `Notification` that their commit sends anyway.
    """

    def __init__(self, database: Postgres, outage_seconds: float) -> None:
        self._database = database
        self._outage_seconds = outage_seconds
        self._connection: asyncpg.Connection | None = None
        self._connection_scope = AsyncExitStack()
        self._one_at_a_time = asyncio.Lock()
        self._listeners: dict[str, Callable[[str], None]] = {}
        self._shutdown = asyncio.Event()
        # For all that a new process knows, the database has only just come back.
        self._last_answer = self._last_outage = monotonic()
        self._has_warned = False

    @property
    def is_steady(self) -> bool:
        """Whether the database has answered for so long that live workers have sent heartbeats.

        It must also have answered lately, since the next statement may itself wait out an outage.
        """
        is_answering = monotonic() - self._last_answer < self._outage_seconds / 2
        return is_answering and monotonic() - self._last_outage > self._outage_seconds

    @property
    def shutdown(self) -> asyncio.Event:
        """Once this is set, statements do nothing. That ends the retries of an outage."""
        return self._shutdown

    @property
    def tm(self) -> NoReturn:
        raise NotImplementedError("This driver has no background tasks to manage.")

    async def fetch(self, query: str, *args: object) -> list[dict[str, Any]]:
        try:
            rows = await self._fetch_in_time(query, args)
        except Unavailable as outage:
            self._note_failure(outage)
            raise
        self._note_answer()
        return [dict(row) for row in rows]

    async def execute(self, query: str, *args: object) -> str:
        await self.fetch(query, *args)
        return ""  # PgQueuer doesn't read a statement's status.

    async def add_listener(self, channel: str, callback: Callable[[str], None]) -> None:
        self._listeners[channel] = callback

    async def notify(self, channel: str, payload: str) -> None:
        self.deliver(channel, payload)

    def deliver(self, channel: str, payload: str) -> None:
        if listener := self._listeners.get(channel):
            listener(payload)

    async def close(self) -> None:
        async with self._one_at_a_time:
            await self._connection_scope.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """The connection stays open, as PgQueuer releases its last jobs after this."""

    async def _fetch_in_time(self, query: str, args: tuple[object, ...]) -> list[asyncpg.Record]:
        try:
            async with asyncio.timeout(self._outage_seconds), self._one_at_a_time:
                return [] if self._shutdown.is_set() else await self._fetch(query, args)
        except TimeoutError:
            raise Unavailable("it does not answer") from None

    async def _fetch(self, query: str, args: tuple[object, ...]) -> list[asyncpg.Record]:
        """Any failure leaves the scope, which closes the connection. Only an answer keeps it."""
        async with self._connection_scope as scope:
            connection, self._connection = self._connection, None
            connection = connection or await scope.enter_async_context(
                self._database.direct_connection()
            )
            rows: list[asyncpg.Record] = await connection.fetch(query, *args)
            self._connection, self._connection_scope = connection, scope.pop_all()
        return rows

    @property
    def _is_in_outage(self) -> bool:
        return monotonic() - self._last_answer >= self._outage_seconds

    def _note_answer(self) -> None:
        if self._is_in_outage:
            self._last_outage = monotonic()
        self._last_answer, self._has_warned = monotonic(), False

    def _note_failure(self, outage: Unavailable) -> None:
        if self._is_in_outage and not self._has_warned:
            log.warning("No runs are taken, as heartbeats can't be sent: %s", outage.cause)
            self._has_warned = True
