"""Puts the service together, starts it and stops it."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from stepwire_server.dispatch.dispatcher import Dispatcher
from stepwire_server.dispatch.local import LocalDispatcher
from stepwire_server.errors import StartupError, Unavailable
from stepwire_server.graphs.loading import load_graphs, serve_graph
from stepwire_server.graphs.served import ServedGraph
from stepwire_server.runs.admission import RunAdmission
from stepwire_server.runs.monitor import Monitor
from stepwire_server.runs.parts import Parts
from stepwire_server.runs.retention import expire_forever
from stepwire_server.runs.runs import Runs
from stepwire_server.runs.threads import Threads
from stepwire_server.settings import Settings
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.thread_queries import ping

log = logging.getLogger(__name__)

_LOCK_CHECK_SECONDS = 2


class Service:
    """Serves the given graphs, by name, or else those of the settings' config file.

    Use it in an `async with` block, on the event loop that will handle its requests.
    """

    def __init__(
        self, settings: Settings, graphs: Mapping[str, Any] | None, monitor: Monitor
    ) -> None:
        self.settings = settings
        self.graphs: dict[str, ServedGraph] = {}
        self.storage = Storage(settings.database_url, settings.direct_database_url)
        self.parts = parts = Parts(settings, self.storage, self.graphs, monitor)
        self.dispatcher = _choose_dispatcher(parts)
        self.attempts = self.dispatcher.attempts
        self.threads = Threads(parts)
        self.runs = Runs(parts, self.attempts)
        self.admission = RunAdmission(parts, self.dispatcher, self.threads, self.runs)
        self.lost_database_lock = False
        """Another server took the database while this one was cut off from it."""
        self._sources = graphs
        self._chores: list[asyncio.Task[None]] = []
        self._draining: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Service:
        if self._sources is None:
            self.graphs.update(await load_graphs(self.settings.config))
        for name, source in (self._sources or {}).items():
            self.graphs[name] = await serve_graph(name, source)
        await self.storage.open(shared=self.dispatcher.shares_database)
        await self.dispatcher.start()
        self.parts.watchdog.start()
        self._chores = [
            asyncio.create_task(chore) for chore in (expire_forever(self.parts), self._keep_lock())
        ]
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.drain()
        self.parts.watchdog.stop()
        for chore in self._chores:
            chore.cancel()
        await asyncio.wait(self._chores)
        await self.storage.close()

    async def drain(self) -> None:
        """Stop being ready, put every run back for the next server, and close every stream."""
        self._draining = self._draining or asyncio.create_task(self._drain())
        await self._draining

    async def why_not_ready(self) -> str | None:
        if self._draining:
            return "The server is shutting down."
        if outage := self.storage.committer.outage:
            return outage.detail
        try:
            async with asyncio.timeout(_LOCK_CHECK_SECONDS):
                await self.storage.database.read(ping)
        except (Unavailable, TimeoutError):
            return "The database is unavailable."
        return None

    async def _drain(self) -> None:
        await self.dispatcher.stop()
        self.parts.hub.close()

    async def _keep_lock(self) -> None:
        """The lock goes with its connection, so it is taken again after the database restarts."""
        while True:
            await asyncio.sleep(_LOCK_CHECK_SECONDS)
            with suppress(Unavailable):
                if not await self.storage.database.lock(shared=self.dispatcher.shares_database):
                    log.error("Another server has taken the database, so this one stops working.")
                    self.lost_database_lock = True
                    await self.drain()
                    return


def _choose_dispatcher(parts: Parts) -> Dispatcher:
    if not parts.settings.cluster:
        return LocalDispatcher(parts)
    database = parts.storage.database
    if database.url.drivername != "postgresql":
        raise StartupError(
            f"A cluster needs PostgreSQL, and the database is {database}. Give every server and "
            "worker the same --database-url postgresql://user@host/database."
        )
    from stepwire_server.dispatch.cluster.dispatcher import ClusterDispatcher

    return ClusterDispatcher(parts)
