"""Finds what is old. Each call goes on after the last one's, so a sweep reads a table once."""

from __future__ import annotations

import sqlalchemy as sa

from stepwire_server.model import Thread, ThreadTtl, now
from stepwire_server.storage.rows import SELECT_THREADS, thread_from
from stepwire_server.storage.statements import DELETE_ITEMS
from stepwire_server.storage.tables import events, items, runs, threads
from stepwire_server.storage.writer import Writer

_BATCH = 100
_DELETE_EVENTS = events.delete().where(
    events.c.thread_key == sa.bindparam("key"), events.c.run_number == sa.bindparam("run")
)


def idle_threads(connection: sa.Connection, since: int, after: int) -> list[Thread]:
    """The next threads that no run holds, and nothing has changed since."""
    return _next_threads(connection, threads.c.updated_at < since, after)


def expired_threads(
    connection: sa.Connection, default: ThreadTtl | None, after: int
) -> list[Thread]:
    """The next threads that have been idle for their time to live, and have something to lose."""
    ttl: sa.ColumnElement[int] = threads.c.ttl
    strategy: sa.ColumnElement[str] = threads.c.ttl_strategy
    if default:
        ttl = sa.func.coalesce(ttl, default.microseconds)
        strategy = sa.func.coalesce(strategy, default.strategy)
    has_history = threads.c.epoch > sa.func.coalesce(threads.c.pruned_epoch, 0)
    is_due = ttl.is_not(None) & (threads.c.updated_at + ttl <= now())
    return _next_threads(connection, is_due & ((strategy == "delete") | has_history), after)


def _next_threads(
    connection: sa.Connection, wanted: sa.ColumnElement[bool], after: int
) -> list[Thread]:
    query = SELECT_THREADS.where(wanted, threads.c.holder.is_(None), threads.c.key > after)
    return list(map(thread_from, connection.execute(query.order_by(threads.c.key).limit(_BATCH))))


def has_expired_items(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(items.c.expires_at <= now()))))


def expire_items(writer: Writer) -> bool:
    """Delete some items that have expired, and say whether there were any."""
    connection = writer.begin()
    due = sa.select(*items.primary_key).where(items.c.expires_at <= now()).limit(_BATCH)
    # The lock keeps a put from renewing an item between the two statements.
    if rows := connection.execute(due.with_for_update(skip_locked=True)).mappings().all():
        connection.execute(DELETE_ITEMS, list(map(dict, rows)))
    return bool(rows)


def expire_events(writer: Writer, ended_before: int, after: str) -> list[str]:
    """Delete the events of the next runs that ended before then, and return those runs' ids."""
    due = (runs.c.ended_at < ended_before) & ~runs.c.events_expired & (runs.c.id > after)
    query = sa.select(runs.c.id, runs.c.thread_key, runs.c.number).where(due).order_by(runs.c.id)
    connection = writer.begin()
    rows = connection.execute(query.limit(_BATCH)).all()
    run_ids = [row.id for row in rows]
    if rows:
        connection.execute(runs.update().where(runs.c.id.in_(run_ids)).values(events_expired=True))
        connection.execute(_DELETE_EVENTS, [{"key": key, "run": number} for _, key, number in rows])
    return run_ids
