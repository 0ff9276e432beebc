"""Picks a thread's records by the checkpoints that they belong to."""

from __future__ import annotations

from collections.abc import Iterable

from stepwire import Record, Span

AFTER_EVERY_ID = "~"
NEWEST = Span("", limit=1)
"""The root graph's newest checkpoint, where nearly every run and every read begins."""


def within(span: Span, found: Iterable[Record]) -> list[Record]:
    """The span's records, given at least those, in the order in which they were written."""
    ns, oldest, newest = span.ns, span.oldest or "", span.newest or AFTER_EVERY_ID
    latest = {
        record[:3]: record
        for record in found
        if record.ns == ns
        and oldest <= record.checkpoint_id <= newest
        and (span.with_steps or not record.task_id)
    }.values()
    ids = set(sorted({record.checkpoint_id for record in latest}, reverse=True)[: span.limit])
    return [record for record in latest if record.checkpoint_id in ids]


def keep_newest(newest: list[Record], saved: Iterable[Record]) -> None:
    """Bring the records of `NEWEST` up to date with some that have just been saved."""
    for record in saved:
        newest_id = newest[0].checkpoint_id if newest else ""
        if not record.ns and record.checkpoint_id > newest_id:
            newest[:] = [record]
        elif not record.ns and record.checkpoint_id == newest_id:
            newest.append(record)
