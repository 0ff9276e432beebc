"""Reads of runs. Each that a client can cause is confined to one owner, or to one thread."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from stepwire_server.model import OPEN, OpenRuns, Run, RunStatus, Thread
from stepwire_server.storage.paging import Page
from stepwire_server.storage.rows import SELECT_RUNS, run_from
from stepwire_server.storage.tables import runs, threads
from stepwire_server.storage.thread_queries import get_thread

_RUN = SELECT_RUNS.where(runs.c.id == sa.bindparam("id"), runs.c.owner == sa.bindparam("owner"))
_INPUT = sa.select(runs.c.input).where(runs.c.id == sa.bindparam("id"))
_OF_THREAD = SELECT_RUNS.where(runs.c.thread_key == sa.bindparam("key")).limit(1)
_STARTED_AFTER = _OF_THREAD.where(runs.c.first_epoch > sa.bindparam("epoch")).order_by(
    runs.c.first_epoch
)
_STARTED_BY = _OF_THREAD.where(runs.c.first_epoch <= sa.bindparam("epoch")).order_by(
    runs.c.first_epoch.desc()
)

_HOLDS = threads.c.holder.is_not_distinct_from(runs.c.id).label("holds_thread")
_OPEN_RUNS = (
    sa.select(runs.c.status, _HOLDS, sa.func.count(), sa.func.min(runs.c.created_at))
    .join(threads, threads.c.key == runs.c.thread_key)
    .where(runs.c.status.in_(OPEN))
    .group_by(runs.c.status, _HOLDS)
)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunFilter:
    thread_id: str | None = None
    graph: str | None = None
    statuses: Collection[RunStatus] | None = None
    before: str | None = None
    """A run's id."""


def get_run(connection: sa.Connection, owner: str, run_id: str) -> Run | None:
    row = connection.execute(_RUN, {"id": run_id, "owner": owner}).first()
    return run_from(row) if row else None


def get_input(connection: sa.Connection, run: Run) -> bytes | None:
    packed: bytes | None = connection.scalar(_INPUT, {"id": run.id})
    return packed


def list_runs(connection: sa.Connection, owner: str, wanted: RunFilter, page: Page) -> list[Run]:
    """Newest first."""
    query = page.of(SELECT_RUNS)
    if wanted.thread_id is None:
        query, order = query.where(runs.c.owner == owner), "id"
    elif thread := get_thread(connection, owner, wanted.thread_id):
        query, order = query.where(runs.c.thread_key == thread.key), "number"
    else:
        return []
    if wanted.graph:
        query = query.where(runs.c.graph == wanted.graph)
    if wanted.statuses is not None:
        query = query.where(runs.c.status.in_(wanted.statuses))
    if wanted.before and order == "id":
        query = query.where(runs.c.id < wanted.before)
    elif wanted.before:
        last = runs.alias()
        its_number = sa.select(last.c.number).where(last.c.id == wanted.before).scalar_subquery()
        query = query.where(runs.c.number < its_number)
    return list(map(run_from, connection.execute(query.order_by(runs.c[order].desc()))))


def list_holders(connection: sa.Connection) -> list[Run]:
    """Every owner's runs that hold a thread, oldest first: those that should be executing."""
    holds = (threads.c.key == runs.c.thread_key) & (threads.c.holder == runs.c.id)
    query = SELECT_RUNS.join(threads, holds).where(runs.c.status.in_(OPEN)).order_by(runs.c.id)
    return list(map(run_from, connection.execute(query)))


def count_open_runs(connection: sa.Connection) -> list[OpenRuns]:
    """On all servers, and for all owners."""
    return [OpenRuns(*row) for row in connection.execute(_OPEN_RUNS)]


def run_started_after(connection: sa.Connection, thread: Thread, epoch: int) -> Run | None:
    """The first run to have started after an epoch of the thread."""
    row = connection.execute(_STARTED_AFTER, {"key": thread.key, "epoch": epoch}).first()
    return run_from(row) if row else None


def run_started_by(connection: sa.Connection, thread: Thread, epoch: int) -> Run | None:
    """The last run to have started in that epoch or earlier."""
    row = connection.execute(_STARTED_BY, {"key": thread.key, "epoch": epoch}).first()
    return run_from(row) if row else None
