"""Executes the runs whose jobs PgQueuer's `QueueManager` hands to this process.

The manager picks jobs, sends their heartbeats, and takes over those whose heartbeats have stopped.
"""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta

from pgqueuer import Job, QueueManager, RetryRequested
from pgqueuer.models import Context

from stepwire_server.dispatch.attempts import Attempts
from stepwire_server.dispatch.cluster.driver import ReconnectingDriver
from stepwire_server.dispatch.cluster.jobs import backlog_entrypoint
from stepwire_server.dispatch.cluster.repository import Repository, RunJob
from stepwire_server.dispatch.cluster.timing import Timing
from stepwire_server.dispatch.places import Places
from stepwire_server.errors import StartupError, Unavailable
from stepwire_server.model import Run
from stepwire_server.periodic import PeriodicTask
from stepwire_server.storage.postgres import Postgres

_BATCH_SIZE = 32
"""Small enough that a burst of runs is spread over the workers."""
_LAST_RELEASE_SECONDS = 2


class Worker:
    def __init__(
        self,
        database: Postgres,
        attempts: Attempts,
        graphs: Collection[str],
        places: Places,
        timing: Timing,
    ) -> None:
        self._attempts = attempts
        self._graphs = graphs
        self._places = places
        self._timing = timing
        self.driver = ReconnectingDriver(database, timing.outage)
        self.queue = Repository(
            self.driver, database, timing, graphs, self._vacancies, places.reserve
        )
        self._manager = QueueManager(self.queue, self.queue.channel)
        self.managing = PeriodicTask(self._run_manager)

    async def check_tables(self) -> None:
        """Refuse to start with a PgQueuer that needs other tables than the migrations make."""
        try:
            with suppress(Unavailable):  # The manager checks again before it takes a job.
                await self._manager.verify_structure()
        except RuntimeError as mismatch:
            raise StartupError(
                f"The installed PgQueuer can't use the cluster's tables: {mismatch}"
            ) from None

    def register_graphs(self) -> None:
        """A graph that is no longer served stays registered, for the jobs that are under way."""
        names = {*self._graphs, *map(backlog_entrypoint, self._graphs)}
        for name in names.difference(self._manager.entrypoint_registry):
            self._manager.entrypoint(name, accepts_context=True)(self._handle)
        self.queue.wake()

    async def stop(self) -> None:
        """Drain the runs and requeue their jobs. In an outage, the jobs are left to go stale."""
        self._manager.shutdown.set()
        await self._attempts.stop()
        for context in self._manager.job_context.values():  # Of runs that still wait to start.
            context.cancellation.cancel()
        await self.managing.idle(seconds=_LAST_RELEASE_SECONDS)
        self.driver.shutdown.set()

    async def _run_manager(self) -> None:
        await self._manager.run(
            batch_size=_BATCH_SIZE,
            dequeue_timeout=timedelta(seconds=self._timing.poll_interval),
            # The manager beats twice in this time. When a job is stale is the repository's to say.
            heartbeat_timeout=timedelta(seconds=2 * self._timing.heartbeat_interval),
            log_aggregation_interval=timedelta(0),  # No statistics: they would grow for ever.
        )

    def _vacancies(self) -> int:
        if not self._attempts.can_execute:
            return 0
        return self._places.total - len(self._manager.job_context)

    async def _handle(self, job: Job, context: Context) -> None:
        """The job gets heartbeats until this returns, and is then released."""
        task = asyncio.current_task()
        assert task and isinstance(job, RunJob)
        # The manager counts the job until its task is done, which is a little after this returns.
        task.add_done_callback(lambda _: self.queue.on_vacancy())
        if job.run and not job.run.ended and not self._attempts.stopping:
            with context.cancellation:
                await self._advance(job.run)

    async def _advance(self, run: Run) -> None:
        is_taken = await self._attempts.take(run)
        await self._attempts.join(run.id)
        if not is_taken and not self._attempts.stopping:
            raise RetryRequested(self._timing.retry_delay(), "This worker can't start the run now.")
