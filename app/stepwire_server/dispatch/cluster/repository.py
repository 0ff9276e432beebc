"""The queue as PgQueuer's `QueueManager` sees it, with Stepwire's rules for taking and ending jobs.

Nothing here raises in an outage. A `QueueManager` that meets an error takes no more jobs until all
that it has have ended, and a run may last for hours.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta
from functools import partial

from pgqueuer import Job, JobId
from pgqueuer.models import TableChangedEvent, TracebackRecord
from pgqueuer.queries import EntrypointExecutionParameter
from pgqueuer.types import JOB_STATUS, QueueEntrypoint, QueueManagerId
from pydantic import InstanceOf

from stepwire_server.dispatch.cluster.driver import ReconnectingDriver
from stepwire_server.dispatch.cluster.jobs import Jobs, backlog_entrypoint, read_runs
from stepwire_server.dispatch.cluster.timing import Timing
from stepwire_server.model import Run
from stepwire_server.storage.database import Database, retry_while_unavailable

log = logging.getLogger(__name__)

_NEVER = timedelta(days=365)


class RunJob(Job):
    run: InstanceOf[Run] | None
    """None if the run has been deleted, or if another worker has the job by now."""


class Repository(Jobs):
    """It hands out only jobs of `graphs`, and no more than `vacancies` says there is room for.

    The last `reserve` of those are only for light owners.
    """

    driver: ReconnectingDriver

    def __init__(
        self,
        driver: ReconnectingDriver,
        database: Database,
        timing: Timing,
        graphs: Collection[str],
        vacancies: Callable[[], int],
        reserve: int,
    ) -> None:
        super().__init__(driver)
        self.channel = self.qbe.settings.channel
        self._database = database
        self._timing = timing
        self._graphs = graphs
        self._vacancies = vacancies
        self._reserve = reserve
        self._is_woken = False
        self._was_full = False

    def wake(self) -> None:
        """Have the manager dequeue now. Calls that come before it does so count as one."""
        if self._is_woken:
            return
        self._is_woken = True
        event = TableChangedEvent(
            type="table_changed_event",
            operation="insert",
            table=self.qbe.settings.queue_table,
            channel=self.channel,
            sent_at=datetime.now(UTC),
        )
        self.driver.deliver(self.channel, event.model_dump_json())

    def on_vacancy(self) -> None:
        if self._was_full:  # Otherwise there was room before, and no job is waiting for it.
            self.wake()

    async def dequeue(
        self,
        batch_size: int,
        entrypoints: dict[QueueEntrypoint, EntrypointExecutionParameter],
        queue_manager_id: QueueManagerId,
        global_concurrency_limit: int | None,
        heartbeat_timeout: timedelta,
    ) -> list[Job]:
        # PgQueuer's own limit can't be 1, and counts a finished job until its batch is released.
        vacancies, wanted = self._vacancies(), set(self._graphs)
        self._is_woken, self._was_full = False, vacancies <= self._reserve
        if vacancies <= 0:
            return []
        if vacancies > self._reserve:
            vacancies -= self._reserve
            wanted.update(map(backlog_entrypoint, self._graphs))
        limit = min(batch_size, vacancies)
        served = {name: entrypoints[name] for name in entrypoints if name in wanted}
        try:
            jobs = await retry_while_unavailable(
                partial(self._pick, limit, served, queue_manager_id)
            )
            return await self._with_runs(jobs, queue_manager_id) if jobs else []
        except Exception:
            log.exception("Jobs could not be picked, and will be looked for again.")
            return []

    async def update_heartbeat(self, job_ids: list[JobId]) -> None:
        await retry_while_unavailable(partial(super().update_heartbeat, job_ids))

    async def log_jobs(
        self, job_status: list[tuple[Job, JOB_STATUS, TracebackRecord | None]]
    ) -> None:
        """PgQueuer would delete these jobs, whoever has them and however their runs stand."""
        await self.release([job for job, _, error in job_status if not error])
        await self.release(
            [job for job, _, error in job_status if error], self._timing.retry_delay()
        )

    async def retry_job(
        self, job: Job, delay: timedelta, traceback_record: TracebackRecord | None
    ) -> None:
        """PgQueuer would requeue the job, whoever has it."""
        await self.release([job], delay)

    # After each dequeue the manager asks these three whether to look again before its next poll.
    # It need not, as `wake` tells it of every new job and vacancy, so the database is spared.

    async def eligible_queued_work(self, entrypoints: list[QueueEntrypoint]) -> int:
        return 0

    async def queued_work(self, entrypoints: list[QueueEntrypoint]) -> int:
        return 0

    async def next_deferred_eta(self, entrypoints: list[QueueEntrypoint]) -> timedelta | None:
        return None

    async def _pick(
        self,
        limit: int,
        entrypoints: dict[QueueEntrypoint, EntrypointExecutionParameter],
        worker_id: QueueManagerId,
    ) -> list[Job]:
        """After an outage every heartbeat is stale, so for a while no job is taken over."""
        stale_after = timedelta(seconds=self._timing.takeover) if self.driver.is_steady else _NEVER
        return await super().dequeue(limit, entrypoints, worker_id, None, stale_after)

    async def _with_runs(self, jobs: list[Job], worker_id: QueueManagerId) -> list[Job]:
        query = partial(read_runs, job_ids=[job.id for job in jobs], worker_id=worker_id)
        runs = await retry_while_unavailable(partial(self._database.read, query))
        return [RunJob(**dict(job), run=runs.get(job.id)) for job in jobs]
