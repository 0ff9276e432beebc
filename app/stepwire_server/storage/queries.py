"""Reads of threads and runs. Each that a client can cause is confined to one owner."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from stepwire_server.storage.labels import label_digests
from stepwire_server.storage.rows import (
    OPEN,
    SELECT_RUNS,
    SELECT_THREADS,
    Run,
    RunStatus,
    Thread,
    ThreadStatus,
    address_of,
    run_from,
    thread_from,
)
from stepwire_server.storage.tables import labels, runs, threads

_THREAD = SELECT_THREADS.where(threads.c.address == sa.bindparam("address"))
_RUN = SELECT_RUNS.where(runs.c.id == sa.bindparam("id"), runs.c.owner == sa.bindparam("owner"))
_INPUT = sa.select(runs.c.input).where(runs.c.id == sa.bindparam("id"))


@dataclass(frozen=True, slots=True, kw_only=True)
class ThreadFilter:
    status: ThreadStatus | None = None
    graph: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    before: int | None = None
    """A thread's key."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RunFilter:
    thread_id: str | None = None
    graph: str | None = None
    status: RunStatus | None = None
    before: str | None = None
    """A run's id."""


def get_thread(connection: sa.Connection, owner: str, thread_id: str) -> Thread | None:
    row = connection.execute(_THREAD, {"address": address_of(owner, thread_id)}).first()
    return thread_from(row) if row and row.owner == owner else None


def select_threads(owner: str, wanted: ThreadFilter) -> sa.Select[Any]:
    """The matching threads, newest first."""
    query = SELECT_THREADS.where(threads.c.owner == owner)
    key: sa.ColumnElement[int] = threads.c.key
    for digest in label_digests(wanted.metadata):
        label = labels.alias()
        query = query.join(label, label.c.thread_key == threads.c.key).where(
            label.c.digest == digest
        )
        key = label.c.thread_key  # Lets the label's index drive the query.
    if wanted.status:
        query = query.where(threads.c.status == wanted.status)
    if wanted.graph:
        query = query.where(threads.c.graph == wanted.graph)
    if wanted.before:
        query = query.where(key < wanted.before)
    return query.order_by(key.desc())


def list_threads(
    connection: sa.Connection, owner: str, wanted: ThreadFilter, limit: int
) -> list[Thread]:
    rows = connection.execute(select_threads(owner, wanted).limit(limit))
    return [thread_from(row) for row in rows]


def get_run(connection: sa.Connection, owner: str, run_id: str) -> Run | None:
    row = connection.execute(_RUN, {"id": run_id, "owner": owner}).first()
    return run_from(row) if row else None


def get_input(connection: sa.Connection, run: Run) -> bytes | None:
    encoded: bytes | None = connection.scalar(_INPUT, {"id": run.id})
    return encoded


def list_runs(connection: sa.Connection, owner: str, wanted: RunFilter, limit: int) -> list[Run]:
    """The matching runs, newest first."""
    query = SELECT_RUNS.limit(limit)
    if wanted.thread_id is None:
        query = query.where(runs.c.owner == owner).order_by(runs.c.id.desc())
    elif thread := get_thread(connection, owner, wanted.thread_id):
        query = query.where(runs.c.thread_key == thread.key).order_by(runs.c.number.desc())
    else:
        return []
    if wanted.graph:
        query = query.where(runs.c.graph == wanted.graph)
    if wanted.status:
        query = query.where(runs.c.status == wanted.status)
    if wanted.before:
        query = query.where(runs.c.id < wanted.before)
    return [run_from(row) for row in connection.execute(query)]


def list_holders(connection: sa.Connection) -> list[Run]:
    """Every owner's runs that hold a thread, oldest first: those that should be executing."""
    holds = (threads.c.key == runs.c.thread_key) & (threads.c.holder == runs.c.id)
    query = SELECT_RUNS.join(threads, holds).where(runs.c.status.in_(OPEN)).order_by(runs.c.id)
    return [run_from(row) for row in connection.execute(query)]


def ping(connection: sa.Connection) -> None:
    connection.execute(sa.select(threads.c.key).limit(1)).all()
