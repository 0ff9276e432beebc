"""The queue. A job means "advance this run", and its entrypoint is the run's graph.

A run has one job, from the transaction that gives it its thread until after it has ended. PgQueuer
hands a job to one worker, and to another once its heartbeat is stale.

These are PgQueuer's tables and statements without its `QueueManager`, which needs a connection
of its own, stops with that connection, and deletes a job whoever has it by then.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID, uuid4

import sqlalchemy as sa
from pgqueuer.adapters.persistence.qb import DBSettings, QueryQueueBuilder
from pgqueuer.types import QueueEntrypoint, QueueManagerId

from stepwire_server.model import OPEN, Run
from stepwire_server.storage.rows import SELECT_RUNS, run_from
from stepwire_server.storage.tables import runs

# Constructed, so that no environment variable can rename a table.
_NAMES = DBSettings.model_construct(prefix="stepwire_")
_PGQUEUER = QueryQueueBuilder(_NAMES)
_ENQUEUE = _PGQUEUER.build_enqueue_query(on_conflict="skip")
_HEARTBEAT = _PGQUEUER.build_update_heartbeat_query()

_jobs = sa.table(
    _NAMES.queue_table,
    sa.column("id", sa.BigInteger),
    sa.column("dedupe_key"),
    sa.column("queue_manager_id", sa.Uuid),
    sa.column("status"),
)
_log = sa.table(_NAMES.queue_table_log)

_GIVEN = _jobs.c.id == sa.any_(sa.bindparam("jobs", type_=sa.ARRAY(sa.BigInteger)))
_OWN = _jobs.c.queue_manager_id == sa.bindparam("worker")
_ITS_RUN = runs.c.id == _jobs.c.dedupe_key
# A subquery for each job, so that the cost can't depend on how many other runs are open.
_RUN_STATUS = sa.select(runs.c.status).where(_ITS_RUN).scalar_subquery()

_OWN_RUNS = SELECT_RUNS.join(_jobs, _ITS_RUN).where(_GIVEN, _OWN)
_DELETE_DONE = sa.delete(_jobs).where(_GIVEN, sa.func.coalesce(_RUN_STATUS, "gone").not_in(OPEN))
_REQUEUE_SUSPENDED = (
    sa.update(_jobs)
    .where(_GIVEN, _OWN, _RUN_STATUS == "pending")
    .values(status=sa.literal_column("'queued'"), queue_manager_id=None)
)


def enqueue(connection: sa.Connection, ready: Sequence[Run]) -> None:
    """Give each run a job, unless it has one."""
    count = len(ready)
    priorities, delays, nothing = [0] * count, [timedelta(0)] * count, [None] * count
    graphs, run_ids = [run.graph for run in ready], [run.id for run in ready]
    connection.exec_driver_sql(_ENQUEUE, (priorities, graphs, nothing, delays, run_ids, nothing))


def send_heartbeats(connection: sa.Connection, job_ids: Collection[int]) -> None:
    connection.exec_driver_sql(_HEARTBEAT, (list(job_ids),))


def clear_log(connection: sa.Connection) -> None:
    """PgQueuer logs every job, and never forgets. The runs are record enough."""
    connection.execute(sa.delete(_log))


@dataclass(frozen=True, slots=True)
class Consumer:
    """One worker's end of the queue. It takes only the runs of graphs that it serves."""

    graphs: Collection[str]
    id: UUID = field(default_factory=uuid4)

    def pick(self, connection: sa.Connection, limit: int, stale_after: timedelta) -> dict[int, str]:
        """Take the oldest jobs that are queued or stale. Returns each one's run id, by job id."""
        query = _PGQUEUER.build_dequeue_query(
            batch_size=limit,
            entrypoints=[QueueEntrypoint(name) for name in self.graphs],
            concurrency_limits=[0] * len(self.graphs),
            queue_manager_id=QueueManagerId(self.id),
            global_concurrency_limit=None,
            heartbeat_timeout=stale_after,
        )
        return {job.id: job.dedupe_key for job in connection.exec_driver_sql(query.sql, query.args)}

    def read_runs(self, connection: sa.Connection, job_ids: Collection[int]) -> dict[str, Run]:
        """The runs of the jobs that are still ours: a worker may have been frozen since picking."""
        rows = connection.execute(_OWN_RUNS, {"jobs": list(job_ids), "worker": self.id})
        return {row.id: run_from(row) for row in rows}

    def release(self, connection: sa.Connection, job_ids: Collection[int]) -> bool:
        """Let go of jobs, and say whether any is queued again.

        The run's status decides, and not what this worker believes. So a job whose run is still
        executing is left alone: another worker has it, or will once its heartbeat is stale.
        """
        given = {"jobs": list(job_ids)}
        if connection.execute(_DELETE_DONE, given).rowcount == len(job_ids):
            return False
        return connection.execute(_REQUEUE_SUSPENDED, given | {"worker": self.id}).rowcount > 0
