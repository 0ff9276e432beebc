"""The queue. A job means "advance this run": its entrypoint is the graph, its key the run's id.

A run has one job, from the transaction that gives it its thread until after it has ended.

The job of an owner who is not light (see `places.py`) has a lower priority, and its own
entrypoint, which a worker stops asking for when only its reserve is left.
"""

from __future__ import annotations

from collections.abc import Awaitable, Collection, Sequence
from copy import copy
from datetime import timedelta
from functools import partial
from uuid import UUID

import asyncpg
import sqlalchemy as sa
from pgqueuer import AsyncpgDriver, Job, Queries
from pgqueuer.db import Driver

from stepwire_server.dispatch.cluster.environment import TABLE_PREFIX, pgqueuer_environment
from stepwire_server.dispatch.cluster.notifications import Notification
from stepwire_server.model import OPEN, Run
from stepwire_server.storage.database import retry_while_unavailable
from stepwire_server.storage.postgres_schema import NOTIFY_CHANNEL
from stepwire_server.storage.rows import SELECT_RUNS, run_from
from stepwire_server.storage.tables import runs

_jobs = sa.table(
    f"{TABLE_PREFIX}pgqueuer",
    sa.column("id", sa.BigInteger),
    sa.column("dedupe_key"),
    sa.column("queue_manager_id", sa.Uuid),
)
_log = sa.table(f"{TABLE_PREFIX}pgqueuer_log")

_RUNS_OF_HELD_JOBS = (
    SELECT_RUNS.add_columns(_jobs.c.id.label("job_id"))
    .join(_jobs, runs.c.id == _jobs.c.dedupe_key)
    .where(_jobs.c.id == sa.any_(sa.bindparam("jobs", type_=sa.ARRAY(sa.BigInteger))))
    .where(_jobs.c.queue_manager_id == sa.bindparam("worker"))
)

_IS_HELD = "id = ANY($1) AND queue_manager_id = $2"
# A subquery for each job, so that the cost can't depend on how many other runs are open.
_RUN_IS_OPEN = f"(SELECT status = ANY($3) FROM {runs.name} WHERE id = dedupe_key)"
_RELEASE = f"""
    WITH ended AS (
        DELETE FROM {_jobs.name} WHERE {_IS_HELD} AND {_RUN_IS_OPEN} IS NOT TRUE
    ), requeued AS (
        UPDATE {_jobs.name}
        SET status = 'queued', queue_manager_id = NULL, execute_after = now() + $4
        WHERE {_IS_HELD} AND {_RUN_IS_OPEN}
        RETURNING execute_after
    )
    SELECT pg_notify({NOTIFY_CHANNEL}, $5) FROM requeued WHERE execute_after <= now() LIMIT 1
"""


def backlog_entrypoint(graph: str) -> str:
    return f"{graph}/backlog"


class Jobs(Queries):
    """PgQueuer's queries on Stepwire's tables, and those that also involve a job's run."""

    def __init__(self, driver: Driver) -> None:
        with pgqueuer_environment():
            super().__init__(driver)

    def enqueue_runs(
        self, connection: sa.Connection, ready: Sequence[Run], light_owners: Collection[str]
    ) -> None:
        """Give each run a job, unless it has one, as part of the connection's transaction."""

        def enqueue(driver_connection: asyncpg.Connection) -> Awaitable[object]:
            in_transaction = copy(self)
            in_transaction.driver = AsyncpgDriver(driver_connection)
            return in_transaction.enqueue(
                entrypoint=[
                    run.graph if run.owner in light_owners else backlog_entrypoint(run.graph)
                    for run in ready
                ],
                payload=[None] * len(ready),
                priority=[0 if run.owner in light_owners else -1 for run in ready],
                dedupe_key=[run.id for run in ready],
                on_conflict="skip",
            )

        connection.connection.dbapi_connection.run_async(enqueue)  # type: ignore[union-attr]

    async def release(self, jobs: Sequence[Job], delay: timedelta = timedelta(0)) -> None:
        """Let go of one worker's jobs: delete those whose runs have ended, and requeue the rest.

        The database decides, and not what the worker believes. A job that another worker has
        taken over is left alone. With a delay nobody is notified, as there is nothing to take yet.
        """
        if not jobs:
            return
        job_ids, worker_id = [job.id for job in jobs], jobs[0].queue_manager_id
        [payload] = Notification(str(worker_id), has_jobs=True).encoded()
        arguments = (job_ids, worker_id, list(OPEN), delay, payload)
        await retry_while_unavailable(partial(self.driver.execute, _RELEASE, *arguments))


def read_runs(
    connection: sa.Connection, job_ids: Collection[int], worker_id: UUID
) -> dict[int, Run]:
    """By job id, the runs of the jobs that the worker still has: it may have been frozen."""
    rows = connection.execute(_RUNS_OF_HELD_JOBS, {"jobs": list(job_ids), "worker": worker_id})
    return {row.job_id: run_from(row[:-1]) for row in rows}


def clear_log(connection: sa.Connection) -> None:
    """PgQueuer logs every job, and never forgets. The runs are record enough."""
    connection.execute(sa.delete(_log))
