"""Keeps a worker's jobs its own, and clears up after processes that have fallen silent.

It has a thread, an event loop and a connection of its own, so that a node which blocks the
service's loop doesn't make its worker look dead.
"""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import TypeVar

import sqlalchemy as sa

from stepwire_server.dispatch.cluster import jobs
from stepwire_server.dispatch.cluster.news import News
from stepwire_server.dispatch.cluster.timing import Timing
from stepwire_server.errors import Unavailable
from stepwire_server.periodic import PeriodicTask
from stepwire_server.storage.background import BackgroundDatabase
from stepwire_server.storage.database import Database, Query
from stepwire_server.storage.postgres import APPLICATION_NAME
from stepwire_server.storage.postgres_writer import NEWS_CHANNEL

T = TypeVar("T")
log = logging.getLogger(__name__)

_CLEAR_LOG_SECONDS = 60
_LAST_RELEASE_SECONDS = 2

# `idle_in_transaction_session_timeout` would miss a client that stopped halfway through sending a
# statement or reading its answer, and a listener that no longer reads its notifications.
_END_SILENT = sa.text(f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user
      AND application_name = '{APPLICATION_NAME}'
      AND (wait_event = 'ClientWrite' OR wait_event = 'ClientRead' AND xact_start IS NOT NULL)
      AND state_change < now() - make_interval(secs => :in_the_way)
      AND (state_change < now() - make_interval(secs => :abandoned) OR pid IN (
          SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE wait_event_type = 'Lock'
      ))
""")


class Keeper:
    """Its public methods are for the service's event loop."""

    def __init__(self, url: str, consumer: jobs.Consumer, timing: Timing) -> None:
        self.held: set[int] = set()
        """The jobs that get heartbeats."""
        self._consumer = consumer
        self._timing = timing
        self._released: list[int] = []
        # For all that a new process knows, the database has only just come back.
        self._last_contact = self._last_outage = monotonic()
        self._has_warned = False
        self._one_at_a_time = asyncio.Lock()
        self._background = BackgroundDatabase(url)
        self._background.submit(self._keep)

    @property
    def is_in_contact(self) -> bool:
        return monotonic() - self._last_contact < self._timing.outage

    @property
    def trusts_heartbeats(self) -> bool:
        """After an outage every heartbeat is stale, until the living have had time to send one."""
        return self.is_in_contact and monotonic() - self._last_outage > self._timing.outage

    def release(self, job_id: int, *, at_once: bool) -> None:
        """Unless `at_once`, it is let go with others, at the next heartbeat."""
        self.held.discard(job_id)
        self._released.append(job_id)
        if at_once:
            self._background.submit(self._release)

    async def close(self) -> None:
        """Jobs that can't be released now are taken over once they are stale."""
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_LAST_RELEASE_SECONDS):
                await asyncio.wrap_future(self._background.submit(self._release))
        await asyncio.to_thread(self._background.close)

    async def _keep(self, database: Database) -> None:
        await asyncio.gather(
            PeriodicTask(partial(self._beat, database), self._timing.heartbeat).run(),
            PeriodicTask(partial(self._end_silent_sessions, database), self._timing.look).run(),
            PeriodicTask(partial(self._run, database, jobs.clear_log), _CLEAR_LOG_SECONDS).run(),
        )

    async def _run(self, database: Database, query: Query[T]) -> T:
        """In turn, since two statements that each change many jobs could deadlock."""
        async with self._one_at_a_time:
            try:
                # A connection that has gone silent is replaced before the jobs go stale.
                async with asyncio.timeout(self._timing.outage):
                    return await database.read(query)
            except TimeoutError:
                raise Unavailable("it does not answer") from None

    async def _beat(self, database: Database) -> None:
        try:
            await self._run(database, partial(jobs.send_heartbeats, job_ids=self.held.copy()))
        except Unavailable as outage:
            if not self.is_in_contact and not self._has_warned:
                log.warning("No runs are taken, as heartbeats can't be sent: %s", outage.cause)
                self._has_warned = True
            raise
        if not self.is_in_contact:
            self._last_outage = monotonic()
        self._last_contact, self._has_warned = monotonic(), False
        await self._release(database)

    async def _release(self, database: Database) -> None:
        def release(connection: sa.Connection) -> None:
            count = len(self._released)
            released = set(self._released[:count]) - self.held.copy()  # Unless picked again.
            if released and self._consumer.release(connection, released):
                [news] = News(self._consumer.id.hex, has_jobs=True).encoded()
                connection.execute(sa.select(sa.func.pg_notify(NEWS_CHANNEL, news)))
            del self._released[:count]

        if self._released:
            await self._run(database, release)

    async def _end_silent_sessions(self, database: Database) -> None:
        """A process that is frozen or blocked inside a transaction would keep its row locks."""
        limits = {"in_the_way": self._timing.in_the_way, "abandoned": self._timing.abandoned}
        ended = await self._run(database, lambda sql: sql.execute(_END_SILENT, limits).all())
        if ended:
            log.warning("Closed %d connections of frozen or blocked processes.", len(ended))
