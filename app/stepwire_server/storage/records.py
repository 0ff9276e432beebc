"""The engine's records, packed into rows and read back by span."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import sqlalchemy as sa

from stepwire import Record, Span
from stepwire_server.model import Run
from stepwire_server.spans import AFTER_EVERY_ID, within
from stepwire_server.storage.packing import pack, unpack
from stepwire_server.storage.tables import records

_BATCH_BYTES = 32 * 2**10


def pack_records(batch: Iterable[Record]) -> Iterator[dict[str, Any]]:
    """A row for each namespace."""
    spaces: dict[str, list[tuple[str, str, bytes]]] = {}
    for ns, checkpoint_id, task_id, data in batch:
        spaces.setdefault(ns, []).append((checkpoint_id, task_id, data))
    for ns, items in spaces.items():
        ids = [item[0] for item in items]
        newest = max(ids)
        yield {
            "ns": ns,
            "newest_id": newest,
            "oldest_id": min(ids),
            "has_newest": any(item[0] == newest and not item[1] for item in items),
            "data": pack(items),
        }


def in_batches(ordered: Iterable[Record]) -> Iterator[list[Record]]:
    """A long history in parts, so that a read of its end loads little of the rest."""
    batch: list[Record] = []
    size = 0
    for record in ordered:
        if size >= _BATCH_BYTES and not record.task_id:
            yield batch
            batch, size = [], 0
        batch.append(record)
        size += len(record.data)
    yield batch


def load_records(connection: sa.Connection, thread_key: int, span: Span) -> list[Record]:
    parameters = {
        "key": thread_key,
        "ns": span.ns,
        "oldest": span.oldest or "",
        "newest": span.newest or AFTER_EVERY_ID,
        "limit": span.limit,
    }
    rows = connection.scalars(_query(limited=span.limit is not None), parameters)
    return within(span, (Record(span.ns, *item) for row in rows for item in unpack(row)))


def load_thread(connection: sa.Connection, thread_key: int) -> list[tuple[int, Record]]:
    """All of a thread's records, each with its epoch, in the order in which they were written."""
    query = sa.select(records.c.epoch, records.c.ns, records.c.data)
    query = query.where(records.c.thread_key == thread_key)
    rows = connection.execute(query.order_by(records.c.epoch, records.c.batch))
    return [(epoch, Record(ns, *item)) for epoch, ns, data in rows for item in unpack(data)]


def list_namespaces(connection: sa.Connection, thread_key: int) -> dict[str, str]:
    """The root graph's and each subgraph's, with the id of its newest checkpoint."""
    query = sa.select(records.c.ns, sa.func.max(records.c.newest_id)).group_by(records.c.ns)
    rows = connection.execute(query.where(records.c.thread_key == thread_key))
    return dict(rows.all())


def latest_checkpoint(connection: sa.Connection, run: Run) -> str | None:
    """The root graph's newest checkpoint for which the thread's holder has written anything."""
    if run.first_epoch is None:
        return None
    wanted = (records.c.thread_key == run.thread_key) & (records.c.ns == "")
    newest = sa.select(sa.func.max(records.c.newest_id))
    found: str | None = connection.scalar(newest.where(wanted, records.c.epoch >= run.first_epoch))
    return found


@cache
def _query(*, limited: bool) -> sa.Select[bytes]:
    def of_namespace(table: Any) -> Any:
        return (table.c.thread_key == sa.bindparam("key")) & (table.c.ns == sa.bindparam("ns"))

    oldest: Any = sa.bindparam("oldest", type_=sa.Text)
    newest = sa.bindparam("newest", type_=sa.Text)
    if limited:
        # A row holds several checkpoints, so the newest N such rows cover the newest N of them.
        heads = records.alias()
        some = sa.select(heads.c.newest_id).where(of_namespace(heads), heads.c.has_newest)
        some = some.where(heads.c.newest_id >= oldest, heads.c.newest_id <= newest)
        last = some.order_by(heads.c.newest_id.desc()).offset(sa.bindparam("limit") - 1).limit(1)
        oldest = sa.func.coalesce(last.scalar_subquery(), oldest)
    overlaps = (records.c.newest_id >= oldest) & (records.c.oldest_id <= newest)
    query = sa.select(records.c.data).where(of_namespace(records), overlaps)
    return query.order_by(records.c.epoch, records.c.batch)
