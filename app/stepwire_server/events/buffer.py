"""The newest events of one attempt, in memory.

Live followers are served from here, before an event is stored. Stored events are soon dropped: a
follower that falls behind reads the database, and holds nothing here. The executor bounds what is
not stored yet.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from math import inf
from time import monotonic

from stepwire_server.model import EVENT_OVERHEAD, METADATA, OPEN_MESSAGES, EventFields, Run
from stepwire_server.storage.events import BATCH_BYTES, Event, first_id, new_event

_KEPT_BYTES = 4 * 1024


class EventBuffer:
    """`on_events` is called with the run's id whenever there are new ones."""

    def __init__(self, run: Run, on_events: Callable[[str], None]) -> None:
        self.run = run
        """As it was claimed."""
        self.start_id = self.last_id = first_id(run.attempt) - 1
        """`start_id` comes just before the attempt's first event."""
        self.backlog = 0
        """The bytes that are not yet stored."""
        self.last_values: bytes | None = None
        """The root graph's latest state, if the run records `values`."""
        self.is_complete = False
        """Whether the attempt is over, so that the stored run may have moved on."""
        self.trusted_until = inf
        """After that, another server may have taken the run over without this one's knowing."""
        self._on_events = on_events
        self._events: list[Event] = []
        self._offsets = [0]
        """How many bytes the attempt had sent before each of them, and has sent now."""
        self._taken_id = self.start_id
        self._metadata: dict[int | None, Event] = {}

    @property
    def is_trusted(self) -> bool:
        return monotonic() < self.trusted_until

    def extend(self, reported: Sequence[EventFields]) -> None:
        if not reported:
            return
        events, offsets, find_metadata = self._events, self._offsets, self._metadata.get
        start = offset = offsets[-1]
        for event_id, mode, ns, data, metadata_id in reported:
            event = new_event((event_id, mode, ns, data, find_metadata(metadata_id)))
            offset += len(data) + EVENT_OVERHEAD
            events.append(event)
            offsets.append(offset)
            if mode == METADATA:
                self._remember_metadata(event)
            elif mode == "values" and not ns:
                self.last_values = data
        self.last_id = events[-1].id
        self.backlog += offset - start
        self._on_events(self.run.id)

    def after(self, position: int) -> list[Event] | None:
        """A batch of the events after an id, or None if the first of them is not in memory."""
        start = self._index_of(position + 1)
        if start < 0:
            return None
        if start >= len(self._events):
            return []
        end = bisect_left(self._offsets, self._offsets[start] + BATCH_BYTES, start)
        return self._events[start:end]

    def take(self) -> list[Event]:
        """The events that have not been taken for storing yet."""
        start, self._taken_id = self._index_of(self._taken_id + 1), self.last_id
        return self._events[start:]

    def stored(self, batch: list[Event]) -> None:
        """Drop older events. This batch stays until the next, for followers that are keeping up."""
        if not batch:
            return
        offsets, start = self._offsets, self._index_of(batch[0].id)
        self.backlog = offsets[-1] - offsets[start + len(batch)]
        dropped = bisect_left(offsets, offsets[start] - _KEPT_BYTES)
        del self._events[:dropped], offsets[:dropped]

    def _index_of(self, event_id: int) -> int:
        return len(self._events) - 1 - (self.last_id - event_id)

    def _remember_metadata(self, event: Event) -> None:
        if len(self._metadata) >= OPEN_MESSAGES:
            del self._metadata[next(iter(self._metadata))]
        self._metadata[event.id] = event
