"""The statements of the write path, built once for each dialect."""

from __future__ import annotations

from functools import cache

import sqlalchemy as sa

from stepwire_server.storage.dialect import Dialect
from stepwire_server.storage.tables import documents, events, labels, records, runs, threads

SELECT_RUNS = sa.select(*(column for column in runs.c if column.name != "input"))

THREAD_CHANGES = [
    column.name
    for column in threads.c
    if column.name not in ("key", "owner", "address", "created_at")
]
RUN_CHANGES = [
    "status",
    "attempt",
    "crashes",
    "first_turn",
    "drain_reason",
    "cancel",
    "end_id",
    "started_at",
    "ended_at",
    "interrupts",
    "error",
    "output",
]


class Statements:
    def __init__(self, dialect: Dialect) -> None:
        self.array = dialect.array
        wanted = dialect.among(threads.c.key, "keys") | dialect.among(
            threads.c.address, "addresses"
        )
        # Always in one order, so that two servers can't each hold what the other needs.
        self.lock_threads = (
            sa.select(threads).where(wanted).order_by(threads.c.key).with_for_update()
        )
        self.select_runs = SELECT_RUNS.where(dialect.among(runs.c.id, "ids"))
        self.insert_thread = sa.insert(threads)
        self.insert_run = sa.insert(runs)
        self.insert_label = sa.insert(labels)
        self.update_thread = sa.update(threads).where(threads.c.key == sa.bindparam("row"))
        self.update_run = sa.update(runs).where(runs.c.id == sa.bindparam("row"))
        # A commit whose fate is unknown is sent again, so these must bear repeating.
        self.insert_records = dialect.insert(records).on_conflict_do_nothing()
        self.insert_events = dialect.insert(events).on_conflict_do_nothing()
        self.insert_document = dialect.insert(documents).on_conflict_do_nothing()


@cache
def statements(dialect_name: str) -> Statements:
    return Statements(Dialect(dialect_name))
