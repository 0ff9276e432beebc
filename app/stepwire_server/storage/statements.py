"""The statements of a transaction, built once."""

from __future__ import annotations

from dataclasses import replace

import sqlalchemy as sa

from stepwire_server.model import OPEN
from stepwire_server.storage.encryption import private_columns
from stepwire_server.storage.rows import RUN_COLUMNS, SELECT_RUNS, THREAD_COLUMNS
from stepwire_server.storage.tables import (
    IS_PENDING,
    documents,
    events,
    items,
    labels,
    records,
    runs,
    threads,
)
from stepwire_server.storage.writer import Insert, Lookup, Update

_OF_THREAD = SELECT_RUNS.where(runs.c.thread_key == sa.bindparam("key"))
# Newest first, and only as many as there are, so that it stops short of the thread's past.
OPEN_RUNS = (
    _OF_THREAD.where(runs.c.ended_at.is_(None))
    .order_by(runs.c.number.desc())
    .limit(sa.bindparam("limit"))
)
FIRST_PENDING = _OF_THREAD.where(IS_PENDING).order_by(runs.c.number).limit(1)
COUNT_OPEN = (
    sa.select(runs.c.owner, runs.c.status, sa.func.count())
    .where(runs.c.status.in_(OPEN))
    .group_by(runs.c.owner, runs.c.status)
)

LOOK_UP_THREADS = Lookup(threads.name, THREAD_COLUMNS, by=("key", "address"))
LOCK_THREADS = replace(LOOK_UP_THREADS, locks=True)
LOOK_UP_RUNS = Lookup(runs.name, RUN_COLUMNS, by=("id",))
LOOK_UP_KEYED_RUNS = Lookup(runs.name, RUN_COLUMNS, by=("idempotency_key",))

INSERT_THREADS = Insert.into(threads)
INSERT_RUNS = Insert.into(runs)
INSERT_LABELS = Insert.into(labels)
# A commit whose fate is unknown is sent again, so these must bear repeating.
INSERT_RECORDS = Insert.into(records, "ON CONFLICT DO NOTHING")
INSERT_EVENTS = Insert.into(events, "ON CONFLICT DO NOTHING")
INSERT_DOCUMENTS = Insert.into(documents, "ON CONFLICT DO NOTHING")
_REPLACED = [it.name for it in items.c if not it.primary_key and it.name != "created_at"]
PUT_ITEMS = Insert.into(
    items,
    "ON CONFLICT (owner, namespace, key) DO UPDATE SET "
    + "".join(f"{name} = excluded.{name}, " for name in _REPLACED)
    + f"created_at = CASE WHEN {items.name}.expires_at <= excluded.created_at "
    f"THEN excluded.created_at ELSE {items.name}.created_at END",
)
DELETE_ITEMS = sa.delete(items).where(
    *(column == sa.bindparam(column.name) for column in items.primary_key)
)
REFRESH_ITEMS = (
    sa.update(items)
    .where(*(column == sa.bindparam(f"old_{column.name}") for column in items.primary_key))
    .where(items.c.expires_at > sa.bindparam("now"))
    .values(expires_at=items.c.ttl + sa.bindparam("now"))
)

UPDATE_THREADS = Update(
    threads.name,
    [name for name in THREAD_COLUMNS if name not in ("key", "owner", "address", "created_at")],
    key="key",
)
UPDATE_THREADS_BUT_VALUES = replace(
    UPDATE_THREADS,
    columns=[name for name in UPDATE_THREADS.columns if name not in private_columns(threads)],
)
_FIXED_AT_ACCEPTANCE = {
    *("id", "owner", "thread_key", "thread_id", "number", "graph", "options", "created_at"),
    *("idempotency_key", "fingerprint"),
    "events_expired",  # Only the expiry changes it, with a statement of its own.
}
UPDATE_RUNS = Update(
    runs.name, [name for name in RUN_COLUMNS if name not in _FIXED_AT_ACCEPTANCE], key="id"
)
UPDATE_RUNS_AND_OPTIONS = replace(UPDATE_RUNS, columns=[*UPDATE_RUNS.columns, "options"])
