"""The statements of a transaction, built once."""

from __future__ import annotations

from dataclasses import replace

import sqlalchemy as sa

from stepwire_server.model import OPEN
from stepwire_server.storage.encryption import private_columns
from stepwire_server.storage.rows import RUN_COLUMNS, SELECT_RUNS, THREAD_COLUMNS
from stepwire_server.storage.tables import (
    IS_PENDING,
    ITEM_VERSION,
    documents,
    events,
    item_details,
    items,
    labels,
    records,
    runs,
    thread_ttls,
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
SET_THREAD_TTLS = Insert(
    thread_ttls.name,
    ("thread_key", "ttl", "strategy"),
    "ON CONFLICT (thread_key) DO UPDATE SET ttl = excluded.ttl, strategy = excluded.strategy",
)
MARK_PRUNED = Insert(
    thread_ttls.name,
    ("thread_key", "pruned_epoch"),
    "ON CONFLICT (thread_key) DO UPDATE SET pruned_epoch = excluded.pruned_epoch",
)

_HAS_EXPIRED = (
    f"EXISTS (SELECT 1 FROM {item_details.name} AS details WHERE expires_at <= excluded.created_at"
    + "".join(f" AND details.{name} = {items.name}.{name}" for name in ITEM_VERSION)
    + ")"
)
PUT_ITEMS = Insert.into(
    items,
    "ON CONFLICT (owner, namespace, key) "
    "DO UPDATE SET value = excluded.value, updated_at = excluded.updated_at, created_at = "
    f"CASE WHEN {_HAS_EXPIRED} THEN excluded.created_at ELSE {items.name}.created_at END",
)
PUT_ITEM_DETAILS = Insert.into(
    item_details,
    "ON CONFLICT (owner, namespace, key) DO UPDATE SET "
    + ", ".join(f"{it.name} = excluded.{it.name}" for it in item_details.c if not it.primary_key),
)
DELETE_ITEMS, DELETE_ITEM_DETAILS = (
    sa.delete(table).where(*(column == sa.bindparam(column.name) for column in table.primary_key))
    for table in (items, item_details)
)
REFRESH_ITEMS = (
    sa.update(item_details)
    .where(*(column == sa.bindparam(f"old_{column.name}") for column in item_details.primary_key))
    .where(item_details.c.expires_at > sa.bindparam("now"))
    .values(expires_at=item_details.c.ttl + sa.bindparam("now"))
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
