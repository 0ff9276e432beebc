"""Shares runs and news with every other process on the database.

Which worker has a job decides only who tries. Who may write is settled by the thread's epoch, as
in a single process, so two workers that both believe a run is theirs can't both store it.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

import sqlalchemy as sa

from stepwire_server.dispatch.cluster import jobs
from stepwire_server.dispatch.cluster.keeper import Keeper
from stepwire_server.dispatch.cluster.news import News, listen
from stepwire_server.dispatch.cluster.timing import Timing
from stepwire_server.dispatch.dispatcher import Dispatcher
from stepwire_server.errors import Unavailable
from stepwire_server.model import OPEN, Run
from stepwire_server.periodic import PeriodicTask
from stepwire_server.runs.parts import Parts
from stepwire_server.storage.database import RETRY_SECONDS, retry_while_unavailable
from stepwire_server.storage.postgres import Postgres
from stepwire_server.storage.run_queries import list_holders
from stepwire_server.storage.tables import runs
from stepwire_server.storage.transaction import Transaction

_EVENT_DELAY_SECONDS = 0.1
_LARGEST_PICK = 32
"""Small enough that a burst of runs is spread over the workers."""
_NEVER = timedelta(days=365)

_STOP_REQUESTS = sa.select(
    runs.c.id, runs.c.status, runs.c.attempt, runs.c.cancel, runs.c.drain_reason
).where(runs.c.id == sa.any_(sa.bindparam("ids", type_=sa.ARRAY(sa.Text))))


class ClusterDispatcher(Dispatcher):
    shares_database = True

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        assert isinstance(parts.storage.database, Postgres)
        self._database = parts.storage.database
        self._timing = Timing(parts.settings.takeover_seconds)
        self._consumer = jobs.Consumer(parts.graphs)
        self._name = self._consumer.id.hex
        self._picking = PeriodicTask(self._pick, self._timing.look)
        self._checking = PeriodicTask(self._check_executions, self._timing.look)
        parts.hub.poll_seconds = self._timing.poll
        parts.event_delay = _EVENT_DELAY_SECONDS

    async def start(self) -> None:
        await self._database.read(self._adopt_runs)
        url = self.parts.settings.direct_database_url or self.parts.settings.database_url
        self._keeper = Keeper(url, self._consumer, self._timing)
        listening = partial(listen, self._database, self._on_news, self._look_again)
        for chore in (PeriodicTask(listening, RETRY_SECONDS), self._picking, self._checking):
            self._spawn(chore.run())

    async def stop(self) -> None:
        await self.attempts.stop()
        await self._picking.idle(seconds=1)
        await self._end_tasks()
        await self._keeper.close()

    def before_commit(self, tx: Transaction) -> None:
        ready = [run for _, run in tx.ready_runs()]
        addresses = [thread.address for thread in tx.changed_threads.values()]
        topics = [*tx.changed_runs, *tx.deleted_runs, *addresses]
        streams = list(tx.runs_with_events.difference(topics))
        if topics or streams:
            tx.announce(News(self._name, bool(ready), topics, streams).encoded())
        if ready:
            jobs.enqueue(tx.connection(), ready)

    def after_outage(self, outage: Unavailable) -> None:
        if outage.in_doubt:
            self._look_again()

    def _look_again(self) -> None:
        """Anything may have happened unheard, so everything is looked at again."""
        self.parts.hub.publish_all()
        self._picking.trigger()
        self._checking.trigger()

    def _adopt_runs(self, connection: sa.Connection) -> None:
        """A server outside a cluster leaves its runs without jobs."""
        if holders := list_holders(connection):
            jobs.enqueue(connection, holders)

    def _on_news(self, news: News) -> None:
        if news.has_jobs:
            self._picking.trigger()
        if news.sender == self._name:
            return
        for topic in news.topics:
            self.parts.storage.committer.thread_cache.forget(topic)
            self.parts.hub.publish(topic)
            if topic in self.attempts.active:
                self._checking.trigger()
        for run_id in news.streams:
            self.parts.hub.publish_events(run_id)

    @property
    def _vacancies(self) -> int:
        if self.attempts.stopping:
            return 0
        return self.parts.settings.max_running_runs - len(self._keeper.held)

    def _on_vacancy(self) -> None:
        if self._vacancies == 0:  # Otherwise there was room before, and no job is waiting for it.
            self._picking.trigger()

    async def _pick(self) -> None:
        """This is on the service's loop, so the busier a worker is, the less it takes."""
        limit = min(self._vacancies, _LARGEST_PICK)
        if limit <= 0 or not self._keeper.is_in_contact:  # Its jobs would go stale as they ran.
            return
        takeover = timedelta(seconds=self._timing.takeover)
        stale_after = takeover if self._keeper.trusts_heartbeats else _NEVER
        pick = partial(self._consumer.pick, limit=limit, stale_after=stale_after)
        picked = await self._database.read(pick)
        if len(picked) == limit:
            self._picking.trigger()
        # A worker whose heartbeats were late may pick its own jobs.
        if new := {job: run_id for job, run_id in picked.items() if job not in self._keeper.held}:
            read = partial(self._database.read, partial(self._consumer.read_runs, job_ids=new))
            found: dict[str, Run] = await retry_while_unavailable(read)
            self._keeper.held.update(new)
            for job_id, run_id in new.items():
                self._spawn(self._advance(job_id, found.get(run_id)))

    async def _advance(self, job_id: int, run: Run | None) -> None:
        """A run that is left waiting keeps its job, which goes stale and is picked again."""
        try:
            if run and not run.ended and (execution := await self.attempts.take(run)):
                await self.attempts.join(execution)
        finally:
            self._on_vacancy()
            self._keeper.release(job_id, at_once=self.attempts.stopping)

    async def _check_executions(self) -> None:
        """Act on what other processes have done to the runs that are executing here."""
        active = dict(self.attempts.active)
        if not active:
            return
        rows = await self._database.read(partial(_read_stop_requests, run_ids=active))
        for run_id, execution in active.items():
            row = rows.get(run_id)
            if row is None or row.status not in OPEN:
                execution.abort()
            elif row.attempt != execution.run.attempt or row.cancel or row.drain_reason:
                execution.notice(replace(execution.run, **row._asdict()))


def _read_stop_requests(connection: sa.Connection, run_ids: Collection[str]) -> dict[str, Any]:
    return {row.id: row for row in connection.execute(_STOP_REQUESTS, {"ids": list(run_ids)})}
