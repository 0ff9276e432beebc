"""A run's events, packed into rows and read back in bounded batches."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import sqlalchemy as sa

from stepwire_server.model import EVENT_OVERHEAD, METADATA, Run
from stepwire_server.storage.database import Database
from stepwire_server.storage.packing import pack, unpack
from stepwire_server.storage.state_json import StateJsonReader, StateJsonWriter
from stepwire_server.storage.tables import events
from stepwire_server.storage.writer import Row

IDS_PER_ATTEMPT = 10**10
"""The attempt is in an id's high digits, so an id lost in a crash is never used again."""

RESTART = "restart"
"""The mode of the event with which every attempt but the first begins."""
END = "end"
"""The mode of the event that closes a stream. It is made from the run's stored outcome."""

Wanted: TypeAlias = Callable[[str, tuple[str, ...]], bool]
"""Chooses events by their mode and namespace."""

BATCH_BYTES = 256 * 1024

_NEVER_STATE = frozenset({"custom", "messages", METADATA})


def first_id(attempt: int) -> int:
    return (attempt - 1) * IDS_PER_ATTEMPT + 1


def last_id_of(ended: Run) -> int | None:
    """Of the event before `end`. It is unknown if the last attempt didn't store it all."""
    end_id = ended.end_id or 0
    return None if end_id == first_id(ended.attempt + 1) else end_id - 1


class Event(NamedTuple):
    id: int
    mode: str
    ns: tuple[str, ...]
    data: bytes
    """Its payload as JSON. For `messages`, only the message."""
    metadata: Event | None = None

    @property
    def payload(self) -> bytes:
        return b"[%b,%b]" % (self.data, self.metadata.data) if self.metadata else self.data


new_event: Callable[[tuple[Any, ...]], Event] = partial(tuple.__new__, Event)
"""From a tuple of all its fields, in half the time that `Event(...)` takes."""


def pack_events(run: Run, batch: Iterable[Event], states: StateJsonWriter) -> Iterator[Row]:
    """Rows for consecutive events."""
    items: list[Any] = []
    size = 0
    for event_id, mode, ns, data, metadata in batch:
        if mode in _NEVER_STATE:
            packed: Any = data
        else:
            packed = states.refer_to_state(data) if mode == "values" else states.refer_to(data)
        items.append((mode, ns, packed, metadata and metadata.id))
        size += len(data) + EVENT_OVERHEAD
        if size >= BATCH_BYTES:
            yield _row(run, event_id, size, items)
            items, size = [], 0
    if items:
        yield _row(run, event_id, size, items)


def _row(run: Run, last_id: int, size: int, items: list[Any]) -> Row:
    key = {"thread_key": run.thread_key, "run_number": run.number, "last_id": last_id}
    return key | {"size": min(size, BATCH_BYTES), "data": pack(items)}


def _items(last_id: int, data: bytes) -> Iterator[tuple[int, Any]]:
    items = unpack(data)
    return enumerate(items, start=last_id - len(items) + 1)


def _rows_query() -> sa.Select[Any]:
    """The rows after an id: as many as fit a batch, whether they are large or tiny."""

    def later(table: Any) -> Any:
        return sa.and_(
            table.c.thread_key == sa.bindparam("key"),
            table.c.run_number == sa.bindparam("run"),
            table.c.last_id > sa.bindparam("after"),
        )

    rows = events.alias()
    some = sa.select(rows.c.last_id, rows.c.size).where(later(rows)).order_by(rows.c.last_id)
    page = some.limit(sa.bindparam("limit")).subquery()
    before = sa.func.sum(page.c.size).over(order_by=page.c.last_id) - page.c.size
    totals = sa.select(page.c.last_id, before.label("before")).subquery()
    last = sa.select(sa.func.max(totals.c.last_id)).where(totals.c.before < 2 * BATCH_BYTES)
    wanted = later(events) & (events.c.last_id <= last.scalar_subquery())
    return sa.select(events.c.last_id, events.c.data).where(wanted).order_by(events.c.last_id)


_ROWS = _rows_query()


class EventReader:
    """Reads one run's stored events. It holds no connection between calls."""

    def __init__(self, database: Database, run: Run, states: StateJsonReader) -> None:
        self._database = database
        self._run = run
        self._states = states
        self._metadata: dict[int, Event] = {}

    async def batches(self, after: int, wanted: Wanted) -> AsyncIterator[tuple[int, list[Event]]]:
        """The next few wanted events, in batches, each with the last id that it covers."""
        batch: list[Event] = []
        size = 0
        rows = await self._rows(after, limit=512)
        for last_id, row in rows:
            for event_id, (mode, ns, packed, metadata_id) in _items(last_id, row):
                if mode == METADATA:
                    self._remember(Event(event_id, mode, ns, packed))
                if event_id <= after or not wanted(mode, ns):
                    continue
                data = packed if type(packed) is bytes else await self._states.resolve(packed)
                metadata = metadata_id and await self._metadata_event(metadata_id)
                batch.append(new_event((event_id, mode, ns, data, metadata)))
                size += len(data) + EVENT_OVERHEAD
                if size >= BATCH_BYTES:
                    yield event_id, batch
                    batch, size = [], 0
        if rows:
            yield rows[-1].last_id, batch

    async def _rows(self, after: int, limit: int) -> Sequence[Any]:
        run = self._run
        wanted = {"key": run.thread_key, "run": run.number, "after": after, "limit": limit}
        return await self._database.read(partial(_fetch, wanted))

    async def _metadata_event(self, event_id: int) -> Event | None:
        if event_id not in self._metadata:
            for last_id, row in await self._rows(event_id - 1, limit=1):
                mode, ns, data, _ = dict(_items(last_id, row))[event_id]
                self._remember(Event(event_id, mode, ns, data))
        return self._metadata.get(event_id)

    def _remember(self, metadata: Event) -> None:
        if len(self._metadata) >= 1024:
            del self._metadata[next(iter(self._metadata))]
        self._metadata[metadata.id] = metadata


def _fetch(wanted: Row, connection: sa.Connection) -> Sequence[Any]:
    return connection.execute(_ROWS, wanted).all()
