"""Finds what is old. Each call goes on after the last one's, so a sweep reads a table once."""

from __future__ import annotations

import sqlalchemy as sa

from stepwire_server.storage.tables import events, runs, threads
from stepwire_server.storage.writer import Writer

_BATCH = 100
_DELETE_EVENTS = events.delete().where(
    events.c.thread_key == sa.bindparam("key"), events.c.run_number == sa.bindparam("run")
)


def idle_threads(connection: sa.Connection, since: int, after: int) -> list[int]:
    """The next keys of threads that no run holds, and nothing has changed since."""
    idle = threads.c.holder.is_(None) & (threads.c.updated_at < since)
    keys = sa.select(threads.c.key).where(idle, threads.c.key > after).order_by(threads.c.key)
    return list(connection.scalars(keys.limit(_BATCH)))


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
