"""Reads of threads. Each that a client can cause is confined to one owner."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import sqlalchemy as sa

from stepwire_server.model import HOSTED, Thread, ThreadStatus, address_of
from stepwire_server.storage.labels import label_digests
from stepwire_server.storage.paging import Page
from stepwire_server.storage.rows import SELECT_THREADS, thread_from
from stepwire_server.storage.tables import labels, threads

_HOSTED_AT_A_TIME = 50
_AT_ADDRESS = SELECT_THREADS.where(threads.c.address == sa.bindparam("address"))
_WITH_KEY = SELECT_THREADS.where(threads.c.key == sa.bindparam("key"))


@dataclass(frozen=True, slots=True, kw_only=True)
class ThreadFilter:
    ids: Collection[str] | None = None
    statuses: Collection[ThreadStatus] | None = None
    graph: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    before: int | None = None
    """A thread's key."""
    order: Literal["key", "address", "status", "updated_at"] = "key"
    descending: bool = True


def get_thread(connection: sa.Connection, owner: str, thread_id: str) -> Thread | None:
    row = connection.execute(_AT_ADDRESS, {"address": address_of(owner, thread_id)}).first()
    return thread_from(row) if row and row.owner == owner else None


def get_thread_by_key(connection: sa.Connection, key: int) -> Thread | None:
    row = connection.execute(_WITH_KEY, {"key": key}).first()
    return thread_from(row) if row else None


def list_threads(
    connection: sa.Connection, owner: str, wanted: ThreadFilter, page: Page
) -> list[Thread]:
    query, key = _matching(owner, wanted)
    order = [key] if wanted.order == "key" else [threads.c[wanted.order], key]
    query = query.order_by(*(column.desc() if wanted.descending else column for column in order))
    return list(map(thread_from, connection.execute(page.of(query))))


def count_threads(connection: sa.Connection, owner: str, wanted: ThreadFilter) -> int:
    query, _ = _matching(owner, wanted)
    return connection.scalar(query.with_only_columns(sa.func.count(threads.c.key))) or 0


def resting_hosted_threads(connection: sa.Connection, after: int) -> list[Thread]:
    """The next few, of any owner, that have yet to be converted and that no run holds."""
    query = SELECT_THREADS.where(threads.c.engine == HOSTED, threads.c.holder.is_(None))
    query = query.where(threads.c.key > after).order_by(threads.c.key).limit(_HOSTED_AT_A_TIME)
    return list(map(thread_from, connection.execute(query)))


def ping(connection: sa.Connection) -> None:
    get_thread_by_key(connection, 0)


def _matching(owner: str, wanted: ThreadFilter) -> tuple[sa.Select[Any], sa.ColumnElement[int]]:
    """The query, and the column for the thread's key that lets the best index drive it."""
    query = SELECT_THREADS.where(threads.c.owner == owner)
    key: sa.ColumnElement[int] = threads.c.key
    for digest in label_digests(wanted.metadata):
        label = labels.alias()
        key = label.c.thread_key
        query = query.join(label, (key == threads.c.key) & (label.c.digest == digest))
    if wanted.ids is not None:
        query = query.where(threads.c.address.in_([address_of(owner, it) for it in wanted.ids]))
    if wanted.statuses is not None:
        query = query.where(threads.c.status.in_(wanted.statuses))
    if wanted.graph:
        query = query.where(threads.c.graph == wanted.graph)
    if wanted.before:
        query = query.where(key < wanted.before)
    return query, key
