"""The statements of a transaction, built once."""

from __future__ import annotations

from functools import cache

import sqlalchemy as sa

from stepwire_server.storage.dialect import Dialect
from stepwire_server.storage.rows import SELECT_RUNS, SELECT_THREADS
from stepwire_server.storage.tables import (
    IS_PENDING,
    documents,
    events,
    labels,
    records,
    runs,
    threads,
)
from stepwire_server.storage.writer import Insert, Update

_OF_THREAD = SELECT_RUNS.where(runs.c.thread_key == sa.bindparam("key"))
# Newest first, and only as many as there are, so that it stops short of the thread's past.
OPEN_RUNS = (
    _OF_THREAD.where(runs.c.ended_at.is_(None))
    .order_by(runs.c.number.desc())
    .limit(sa.bindparam("limit"))
)
FIRST_PENDING = _OF_THREAD.where(IS_PENDING).order_by(runs.c.number).limit(1)
COUNT_PENDING = sa.select(sa.func.count()).select_from(runs).where(IS_PENDING)

INSERT_THREADS = Insert(threads)
INSERT_RUNS = Insert(runs)
INSERT_LABELS = Insert(labels)
# A commit whose fate is unknown is sent again, so these must bear repeating.
INSERT_RECORDS = Insert(records, "ON CONFLICT DO NOTHING")
INSERT_EVENTS = Insert(events, "ON CONFLICT DO NOTHING")
INSERT_DOCUMENTS = Insert(documents, "ON CONFLICT DO NOTHING")

UPDATE_THREADS = Update(
    threads,
    (own.name for own in threads.c if own.name not in ("key", "owner", "address", "created_at")),
)
UPDATE_RUNS = Update(
    runs,
    (
        "status",
        "attempt",
        "crashes",
        "first_epoch",
        "drain_reason",
        "cancel",
        "end_id",
        "started_at",
        "ended_at",
        "interrupts",
        "error",
        "output",
    ),
)


class Loads:
    def __init__(self, dialect: Dialect) -> None:
        by_key = dialect.among(threads.c.key, "keys")
        by_address = dialect.among(threads.c.address, "addresses")
        self.threads = SELECT_THREADS.where(by_key | by_address)
        # Always in one order, so that two servers can't each hold what the other needs.
        self.locked_threads = self.threads.order_by(threads.c.key).with_for_update()
        self.runs = SELECT_RUNS.where(dialect.among(runs.c.id, "ids"))
        self.keyed_runs = SELECT_RUNS.where(dialect.among(runs.c.idempotency_key, "keys"))


loads = cache(Loads)
