"""Shares runs, and word of each commit, with every other process on the database.

Which worker has a job decides only who tries. Who may write is settled by the thread's epoch, as
in a single process, so two workers that both believe a run is theirs can't both store it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from functools import partial
from uuid import uuid4

import sqlalchemy as sa

from stepwire_server.dispatch.attempts import Attempts
from stepwire_server.dispatch.cluster.jobs import clear_log
from stepwire_server.dispatch.cluster.notifications import Notification, listen
from stepwire_server.dispatch.cluster.stalled_sessions import end_stalled_sessions
from stepwire_server.dispatch.cluster.stop_requests import apply_stop_requests
from stepwire_server.dispatch.cluster.timing import Timing
from stepwire_server.dispatch.cluster.worker import Worker
from stepwire_server.dispatch.dispatcher import Dispatcher
from stepwire_server.dispatch.places import Places
from stepwire_server.errors import Unavailable
from stepwire_server.events.hub import EventHub
from stepwire_server.events.polling import poll
from stepwire_server.periodic import PeriodicTask
from stepwire_server.runs.backlog import Backlog
from stepwire_server.settings import Settings
from stepwire_server.storage.database import RETRY_SECONDS
from stepwire_server.storage.postgres import Postgres
from stepwire_server.storage.run_queries import list_holders
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.transaction import Transaction


class ClusterDispatcher(Dispatcher):
    def __init__(
        self,
        settings: Settings,
        storage: Storage,
        attempts: Attempts,
        hub: EventHub,
        graphs: Collection[str],
        backlog: Backlog,
    ) -> None:
        super().__init__(attempts, hub)
        database = storage.database
        assert isinstance(database, Postgres)
        self._database = database
        self._thread_cache = storage.committer.thread_cache
        self._name = uuid4().hex
        self._timing = timing = Timing(settings.takeover_seconds)
        self._backlog, self._places = backlog, Places(settings.max_running_runs)
        self._worker = Worker(database, self.attempts, graphs, self._places, timing)
        self._stop_requests = PeriodicTask(
            partial(apply_stop_requests, database, self.attempts), timing.poll_interval
        )
        self._polling = PeriodicTask(partial(poll, database, hub), timing.heartbeat_interval)
        hub.trust_seconds = timing.trust

    async def start(self) -> None:
        await self._worker.check_tables()
        await self._database.read(self._adopt_runs)
        self._worker.register_graphs()
        for task in (self._worker.managing, self._stop_requests, self._polling, *self._upkeep()):
            self._tasks.spawn(task.run())

    async def stop(self) -> None:
        await self._worker.stop()
        await self._tasks.cancel()
        await self._worker.driver.close()

    def graphs_changed(self) -> None:
        """From now on, take the runs of the graphs now served. Jobs that are held are kept."""
        self._worker.register_graphs()

    def before_commit(self, tx: Transaction) -> None:
        ready = [run for _, run in tx.ready_runs()]
        addresses = [thread.address for thread in tx.changed_threads.values()]
        topics = [*tx.changed_runs, *tx.deleted_runs, *addresses]
        streams = list(tx.runs_with_events.difference(topics))
        if topics or streams:
            tx.announce(Notification(self._name, bool(ready), topics, streams).encoded())
        if ready:
            counts = {run.owner: self._backlog.open_runs(tx, run.owner) for run in ready}
            self._worker.queue.enqueue_runs(tx.connection(), ready, self._light_among(counts))

    def after_outage(self, outage: Unavailable) -> None:
        if outage.in_doubt:
            self._catch_up()

    def _upkeep(self) -> list[PeriodicTask]:
        listening = partial(listen, self._database, self._on_notification, self._catch_up)
        unlocking = partial(end_stalled_sessions, self._worker.driver, self._timing)
        return [
            PeriodicTask(listening, RETRY_SECONDS),
            PeriodicTask(unlocking, self._timing.poll_interval),
            PeriodicTask(partial(self._database.read, clear_log), self._timing.clear_log_interval),
        ]

    def _adopt_runs(self, connection: sa.Connection) -> None:
        """A server outside a cluster leaves its runs without jobs."""
        if holders := list_holders(connection):
            light = self._light_among(Counter(run.owner for run in holders))
            self._worker.queue.enqueue_runs(connection, holders, light)

    def _light_among(self, open_runs: Mapping[str, int]) -> set[str]:
        """The counts include the runs that are about to get jobs."""
        return {owner for owner, its in open_runs.items() if self._places.is_light(owner, its - 1)}

    def _catch_up(self) -> None:
        """Notifications may have been missed, so everything is looked at again."""
        self._polling.trigger()
        self._worker.queue.wake()
        self._stop_requests.trigger()

    def _on_notification(self, notification: Notification) -> None:
        if notification.has_jobs:
            self._worker.queue.wake()
        if notification.sender == self._name:
            return
        for topic in notification.topics:
            self._thread_cache.forget(topic)
            self.hub.publish(topic)
            if topic in self.attempts.active:
                self._stop_requests.trigger()
        for run_id in notification.streams:
            self.hub.publish_events(run_id)
