"""The engine's records, packed into rows and read back by span."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import sqlalchemy as sa

from stepwire import Record, Span
from stepwire_server.model import Run
from stepwire_server.storage.packing import pack, unpack
from stepwire_server.storage.tables import records

_AFTER_EVERY_ID = "~"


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


def load_records(connection: sa.Connection, thread_key: int, span: Span) -> list[Record]:
    parameters = {
        "key": thread_key,
        "ns": span.ns,
        "oldest": span.oldest or "",
        "newest": span.newest or _AFTER_EVERY_ID,
        "limit": span.limit,
    }
    rows = connection.scalars(_query(limited=span.limit is not None), parameters)
    return within(span, (Record(span.ns, *item) for row in rows for item in unpack(row)))


def within(span: Span, found: Iterable[Record]) -> list[Record]:
    """The span's records, given at least those, in the order in which they were written."""
    ns, oldest, newest = span.ns, span.oldest or "", span.newest or _AFTER_EVERY_ID
    latest = {
        record[:3]: record
        for record in found
        if record.ns == ns
        and oldest <= record.checkpoint_id <= newest
        and (span.with_steps or not record.task_id)
    }.values()
    ids = set(sorted({record.checkpoint_id for record in latest}, reverse=True)[: span.limit])
    return [record for record in latest if record.checkpoint_id in ids]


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
        # So many rows that each end in a checkpoint hold at least so many checkpoints.
        heads = records.alias()
        some = sa.select(heads.c.newest_id).where(of_namespace(heads), heads.c.has_newest)
        some = some.where(heads.c.newest_id >= oldest, heads.c.newest_id <= newest)
        last = some.order_by(heads.c.newest_id.desc()).offset(sa.bindparam("limit") - 1).limit(1)
        oldest = sa.func.coalesce(last.scalar_subquery(), oldest)
    overlaps = (records.c.newest_id >= oldest) & (records.c.oldest_id <= newest)
    query = sa.select(records.c.data).where(of_namespace(records), overlaps)
    return query.order_by(records.c.epoch, records.c.batch)
