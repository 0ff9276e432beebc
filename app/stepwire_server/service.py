"""Puts the service together, starts it and stops it."""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress

from stepwire_server.dispatch.attempts import Attempts
from stepwire_server.dispatch.backend import StorageBackend
from stepwire_server.dispatch.dispatcher import Dispatcher
from stepwire_server.dispatch.local import LocalDispatcher
from stepwire_server.dispatch.monitor import Monitor
from stepwire_server.errors import StartupError, Unavailable
from stepwire_server.events.hub import EventHub
from stepwire_server.loops import BackgroundTasks
from stepwire_server.periodic import PeriodicTask
from stepwire_server.pool.executors import Executors
from stepwire_server.runs.admission import RunAdmission
from stepwire_server.runs.backlog import Backlog
from stepwire_server.runs.graphs import GraphRegistry
from stepwire_server.runs.items import Items
from stepwire_server.runs.retention import expiry_tasks, sweep_tasks
from stepwire_server.runs.runs import Runs
from stepwire_server.runs.threads import Threads
from stepwire_server.settings import Settings
from stepwire_server.storage.database import sqlite_file
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.thread_queries import ping
from stepwire_server.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

_LOCK_CHECK_SECONDS = 2


class Service:
    """Use it in an `async with` block, on a loop that handles its requests and runs no graph."""

    def __init__(self, settings: Settings, executors: Executors, metrics: Metrics) -> None:
        self.settings = settings
        self.executors = executors
        self.metrics = metrics
        self.storage = storage = Storage(
            settings.database_url, settings.direct_database_url, settings.encryption_key
        )
        self.hub = EventHub()
        self.attempts = Attempts(settings, storage, executors, self.hub, metrics)
        self._backlog = Backlog(settings)
        self._dispatcher = dispatcher = self._choose_dispatcher()
        self.graphs = GraphRegistry(executors)
        self.threads = Threads(storage, self.graphs, executors)
        self.items = Items(storage, executors)
        self.runs = Runs(storage, self.hub, metrics)
        self.admission = RunAdmission(
            storage, self.threads, self.runs, self._backlog, dispatcher.has_room
        )
        self.lost_database_lock = False
        """Another server took the database while this one was cut off from it."""
        storage.committer.observers += [dispatcher, Monitor(metrics)]
        executors.on_graphs_changed = dispatcher.graphs_changed
        metrics.executing.set_function(lambda: len(self.attempts.active))
        self._upkeep = BackgroundTasks()
        self._project_upkeep = BackgroundTasks()
        self._draining: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Service:
        try:
            # The graphs come first, so that a start in the wrong folder makes no database.
            await self.executors.start(StorageBackend(self.storage))
            await self.storage.open(
                shared=self.settings.cluster, has_index=bool(self.executors.memory.index)
            )
        except BaseException:
            await self.executors.close()
            raise
        await self._dispatcher.start()
        lock_check = PeriodicTask(self._keep_lock, _LOCK_CHECK_SECONDS)
        for task in (*expiry_tasks(self.settings, self.storage), lock_check):
            self._upkeep.spawn(task.run())
        self._start_project_upkeep()
        self.executors.on_project_changed = self._start_project_upkeep
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.drain()
        await self._upkeep.cancel()
        await self._project_upkeep.cancel()
        await self.executors.close()
        await self.storage.close()

    async def drain(self) -> None:
        """Stop being ready, put every run back for the next server, and close every stream."""
        await self._begin_draining()

    async def why_not_ready(self) -> str | None:
        if self._draining:
            return "The server is shutting down."
        if outage := self.storage.committer.outage:
            return outage.detail
        if self.storage.committer.lacks_room:
            return "The database's disk is full."
        try:
            async with asyncio.timeout(_LOCK_CHECK_SECONDS):
                await self.storage.database.read(ping)
        except (Unavailable, TimeoutError):
            return "The database is unavailable."
        if self.executors.are_down:
            return "No executor can load the graphs. The server's log has the cause."
        return None

    def _start_project_upkeep(self) -> None:
        """In place of that of the project as it was before a reload."""
        self._project_upkeep.interrupt()
        sweeps = sweep_tasks(self.storage, self.executors)
        migration = PeriodicTask(self.threads.migration.convert_all)
        for task in (migration, *sweeps, *self.items.reindex_tasks()):
            self._project_upkeep.spawn(task.run())

    def _begin_draining(self) -> asyncio.Task[None]:
        self._draining = self._draining or asyncio.create_task(self._drain())
        return self._draining

    async def _drain(self) -> None:
        await self._dispatcher.stop()
        self.hub.close()

    async def _keep_lock(self) -> None:
        """The lock goes with its connection, so it is taken again after the database restarts."""
        with suppress(Unavailable):
            if self.lost_database_lock:
                return
            if not await self.storage.keep_lock(shared=self.settings.cluster):
                log.error("Another server has taken the database, so this one stops working.")
                self.lost_database_lock = True
                self._begin_draining()

    def _choose_dispatcher(self) -> Dispatcher:
        settings, storage = self.settings, self.storage
        if not settings.cluster:
            return LocalDispatcher(settings, storage, self.attempts, self.hub)
        if sqlite_file(settings.database_url):
            raise StartupError(
                f"A cluster needs PostgreSQL, and the database is {storage.database}. Give every "
                "server and worker the same --database-url postgresql://user@host/database."
            )
        from stepwire_server.dispatch.cluster.dispatcher import ClusterDispatcher

        return ClusterDispatcher(
            settings, storage, self.attempts, self.hub, self.executors.graphs, self._backlog
        )
