"""Passes on to this process's attempts what other processes have done to their runs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import sqlalchemy as sa

from stepwire_server.dispatch.attempts import Attempts
from stepwire_server.model import OPEN
from stepwire_server.storage.database import Database
from stepwire_server.storage.tables import runs

_STOP_REQUESTS = sa.select(
    runs.c.id, runs.c.status, runs.c.attempt, runs.c.cancel, runs.c.drain_reason
).where(runs.c.id == sa.any_(sa.bindparam("ids", type_=sa.ARRAY(sa.Text))))


async def apply_stop_requests(database: Database, attempts: Attempts) -> None:
    """Stop the attempts whose runs were cancelled, drained, deleted or taken over."""
    run_ids = set(attempts.active)
    if not run_ids:
        return
    rows = await database.read(partial(_read_runs, run_ids=run_ids))
    for run_id in run_ids.intersection(attempts.active):
        attempt, row = attempts.active[run_id], rows.get(run_id)
        # The row may be older than the attempt. A request in it holds for later attempts too.
        if row is None or row.status not in OPEN or row.attempt > attempt.run.attempt:
            attempt.abort()
        elif row.cancel or row.drain_reason:
            attempt.notice(replace(attempt.run, cancel=row.cancel, drain_reason=row.drain_reason))


def _read_runs(connection: sa.Connection, run_ids: Collection[str]) -> dict[str, Any]:
    return {row.id: row for row in connection.execute(_STOP_REQUESTS, {"ids": list(run_ids)})}
