"""Finds what is old. Each call goes on after the last one's, so a sweep reads a table once."""

from __future__ import annotations

from typing import Any, NamedTuple

import sqlalchemy as sa

from stepwire_server.model import ThreadTtl, TtlStrategy, now
from stepwire_server.storage.statements import DELETE_ITEM_DETAILS, DELETE_ITEMS
from stepwire_server.storage.tables import (
    ITEM_VERSION,
    events,
    item_details,
    items,
    runs,
    thread_ttls,
    threads,
)
from stepwire_server.storage.writer import Writer

_BATCH = 100
_DELETE_ITEM_VERSIONS = DELETE_ITEMS.where(items.c.updated_at == sa.bindparam("updated_at"))
_DELETE_EVENTS = events.delete().where(
    events.c.thread_key == sa.bindparam("key"), events.c.run_number == sa.bindparam("run")
)


class Due(NamedTuple):
    """A thread that no run holds, and that has been idle for long enough."""

    key: int
    version: int
    strategy: TtlStrategy


def idle_threads(connection: sa.Connection, since: int, after: int) -> list[Due]:
    """The next threads that nothing has changed since."""
    query = _due(sa.literal("delete")).where(threads.c.updated_at < since)
    return _next(connection, query, threads.c.key, after)


def expired_threads(connection: sa.Connection, default: ThreadTtl | None, after: int) -> list[Due]:
    """The next threads that are past their time to live, and have something to lose."""
    own = thread_ttls.c
    ttl = sa.func.coalesce(own.ttl, default and default.microseconds)
    strategy = sa.func.coalesce(own.strategy, default and default.strategy)
    has_history = threads.c.epoch > sa.func.coalesce(own.pruned_epoch, 0)
    query = (
        _due(strategy)
        .join_from(threads, thread_ttls, own.thread_key == threads.c.key, isouter=bool(default))
        .where(threads.c.updated_at + ttl <= now(), (strategy == "delete") | has_history)
    )
    # Without a default, the few threads that have their own lead the way.
    return _next(connection, query, threads.c.key if default else own.thread_key, after)


def own_ttl(connection: sa.Connection, thread_key: int) -> ThreadTtl | None:
    own = thread_ttls.c
    query = sa.select(own.ttl, own.strategy).where(own.thread_key == thread_key, own.ttl > 0)
    row = connection.execute(query).first()
    return ThreadTtl(*row) if row else None


def has_expired_items(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(item_details.c.expires_at <= now()))))


def expire_items(writer: Writer) -> bool:
    """Delete some items that have expired, and say whether there were any."""
    connection = writer.begin()
    versions = sa.select(*(item_details.c[name] for name in ITEM_VERSION))
    due = versions.where(item_details.c.expires_at <= now()).limit(_BATCH)
    # The lock keeps a put from renewing an item between the statements.
    rows = list(map(dict, connection.execute(due.with_for_update(skip_locked=True)).mappings()))
    if rows:
        connection.execute(_DELETE_ITEM_VERSIONS, rows)
        connection.execute(DELETE_ITEM_DETAILS, rows)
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


def _due(strategy: sa.ColumnElement[Any]) -> sa.Select[int, int, Any]:
    return sa.select(threads.c.key, threads.c.version, strategy).where(threads.c.holder.is_(None))


def _next(
    connection: sa.Connection, due: sa.Select[int, int, Any], key: sa.Column[int], after: int
) -> list[Due]:
    rows = connection.execute(due.where(key > after).order_by(key).limit(_BATCH))
    return list(map(Due._make, rows))
