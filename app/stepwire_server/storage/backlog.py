"""How much work is open, on all servers and for all owners."""

from __future__ import annotations

from typing import NamedTuple

import sqlalchemy as sa

from stepwire_server.storage.rows import OPEN, RunStatus
from stepwire_server.storage.tables import runs, threads

_HOLDS = threads.c.holder.is_not_distinct_from(runs.c.id).label("holds_thread")
_OPEN_RUNS = (
    sa.select(runs.c.status, _HOLDS, sa.func.count(), sa.func.min(runs.c.created_at))
    .join(threads, threads.c.key == runs.c.thread_key)
    .where(runs.c.status.in_(OPEN))
    .group_by(runs.c.status, _HOLDS)
)


class OpenRuns(NamedTuple):
    status: RunStatus
    hold_their_threads: bool
    """If not, they wait behind another run or a pause, and more workers wouldn't help."""
    number: int
    oldest_created_at: int


def count_open_runs(connection: sa.Connection) -> list[OpenRuns]:
    return [OpenRuns(*row) for row in connection.execute(_OPEN_RUNS)]
