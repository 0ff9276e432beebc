"""How far many runs and threads have got, in two statements. Only a cluster asks, on PostgreSQL."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from stepwire_server.model import Stage
from stepwire_server.storage.tables import events, runs, threads

_ANY_NAME = sa.any_(sa.bindparam("names", type_=sa.ARRAY(sa.Text)))
_LAST_EVENT_ID = (
    sa.select(sa.func.max(events.c.last_id))
    .where(events.c.thread_key == runs.c.thread_key, events.c.run_number == runs.c.number)
    .scalar_subquery()
)
_RUNS = sa.select(runs.c.id, runs.c.attempt, runs.c.status, _LAST_EVENT_ID).where(
    runs.c.id == _ANY_NAME
)
_THREADS = sa.select(threads.c.address, threads.c.epoch, threads.c.key, sa.null()).where(
    threads.c.address == _ANY_NAME
)


class Progress(NamedTuple):
    stage: Stage | None
    last_event_id: int


UNKNOWN = Progress(None, 0)
"""That of a run or a thread that doesn't exist."""


def read_progress(
    connection: sa.Connection, run_ids: Collection[str], addresses: Collection[str]
) -> dict[str, Progress]:
    """By a run's id, or a thread's address."""
    return {
        name: Progress((count, detail), last_event_id or 0)
        for query, names in ((_RUNS, run_ids), (_THREADS, addresses))
        if names
        for name, count, detail, last_event_id in connection.execute(query, {"names": list(names)})
    }
