"""Reads of threads and runs by position: pages by offset, and runs in the order of execution."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import sqlalchemy as sa

from stepwire_server.storage.queries import ThreadFilter, select_threads
from stepwire_server.storage.rows import (
    SELECT_RUNS,
    Run,
    RunStatus,
    Thread,
    ThreadStatus,
    address_of,
    run_from,
    thread_from,
)
from stepwire_server.storage.tables import runs, threads

_STARTED = SELECT_RUNS.where(
    runs.c.thread_key == sa.bindparam("key"), runs.c.first_turn > sa.bindparam("turn")
)
_NEXT_STARTED = _STARTED.order_by(runs.c.first_turn).limit(1)
_LAST_STARTED = (
    _STARTED.where(runs.c.first_turn <= sa.bindparam("until"))
    .order_by(runs.c.first_turn.desc())
    .limit(1)
)


@dataclass(frozen=True, slots=True)
class Page:
    limit: int
    offset: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class ThreadSearch:
    metadata: Mapping[str, Any] = field(default_factory=dict)
    ids: Collection[str] | None = None
    statuses: Collection[ThreadStatus] | None = None
    order: Literal["key", "address", "status", "updated_at"] = "key"
    descending: bool = True


def thread_page(
    connection: sa.Connection, owner: str, search: ThreadSearch, page: Page
) -> tuple[list[Thread], int]:
    """Some of the matching threads, and how many match in all."""
    query = select_threads(owner, ThreadFilter(metadata=search.metadata)).order_by(None)
    if search.ids is not None:
        query = query.where(threads.c.address.in_([address_of(owner, own) for own in search.ids]))
    if search.statuses is not None:
        query = query.where(threads.c.status.in_(search.statuses))
    order = [threads.c[name] for name in dict.fromkeys([search.order, "key"])]
    ordered = query.order_by(*(column.desc() if search.descending else column for column in order))
    rows = connection.execute(ordered.limit(page.limit).offset(page.offset))
    found = [thread_from(row) for row in rows]
    if len(found) < page.limit and (found or not page.offset):
        return found, page.offset + len(found)
    return found, connection.scalar(sa.select(sa.func.count()).select_from(query.subquery())) or 0


def run_page(
    connection: sa.Connection, thread: Thread, statuses: Collection[RunStatus] | None, page: Page
) -> list[Run]:
    """Newest first."""
    query = SELECT_RUNS.where(runs.c.thread_key == thread.key).order_by(runs.c.number.desc())
    if statuses is not None:
        query = query.where(runs.c.status.in_(statuses))
    rows = connection.execute(query.limit(page.limit).offset(page.offset))
    return [run_from(row) for row in rows]


def run_started_after(connection: sa.Connection, thread: Thread, turn: int) -> Run | None:
    """The first run to have started after a turn of the thread."""
    row = connection.execute(_NEXT_STARTED, {"key": thread.key, "turn": turn}).first()
    return run_from(row) if row else None


def run_started_by(connection: sa.Connection, thread: Thread, turn: int) -> Run | None:
    """The last run to have started in that turn or earlier."""
    row = connection.execute(_LAST_STARTED, {"key": thread.key, "turn": 0, "until": turn}).first()
    return run_from(row) if row else None
