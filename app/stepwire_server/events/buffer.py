"""The newest events of one attempt, in memory.

An event is encoded once, where it arises, and live followers are served from here before it is
stored. Stored events are soon dropped: a follower that falls behind reads the database, and holds
nothing here. What is not yet stored is bounded, by making the node wait or, failing that, fail.
"""

from __future__ import annotations

import asyncio
import types
from bisect import bisect_left
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from threading import Condition, Lock, get_ident
from typing import Any, TypeVar

from stepwire_server.executor.watchdog import Watchdog
from stepwire_server.json_text import dumps
from stepwire_server.storage.events import (
    BATCH_BYTES,
    EVENT_OVERHEAD,
    METADATA,
    Event,
    first_id,
    new_event,
)

T = TypeVar("T")

_CONGESTED_BYTES = 2 * 2**20
_STALL_CHECK_SECONDS = 0.2
_KEPT_BYTES = 4 * 1024
_OVERALLOCATED_BYTES = 4096
"""orjson gives even the shortest text a buffer of this size, so one that is kept is copied."""
_OPEN_MESSAGES = 256


class EventBacklogError(Exception):
    """A node wrote events faster than they could be stored, and could not be made to wait."""


class EventBuffer:
    """`on_news` is called on the event loop, soon after events were added from any thread."""

    def __init__(
        self, attempt: int, max_backlog: int, watchdog: Watchdog, on_news: Callable[[], None]
    ) -> None:
        self.start_id = self.last_id = first_id(attempt) - 1
        """`start_id` comes just before the attempt's first event."""
        self.backlog = 0
        """The bytes that are not yet stored."""
        self.last_values: bytes | None = None
        self.overflow: EventBacklogError | None = None
        self.closed = False
        self._events: list[Event] = []
        self._offsets = [0]
        """How many bytes the attempt had logged before each of them, and has logged now."""
        self._taken_id = self.start_id
        self._metadata: dict[int, tuple[object, Event]] = {}
        self._max_backlog = max_backlog
        self._congested_at = min(_CONGESTED_BYTES, max_backlog // 2)
        self._watchdog = watchdog
        self._on_news: Callable[[], None] | None = on_news
        self._announcing = False
        self._loop, self._loop_thread = asyncio.get_running_loop(), get_ident()
        self._lock = Lock()
        self._relieved = Condition(self._lock)
        self._relief: asyncio.Future[None] | None = None

    def put(self, ns: tuple[str, ...], mode: str, payload: Any) -> None:
        """Add an event, from any thread."""
        is_token = mode == "messages"
        data = dumps(payload[0] if is_token else payload)
        if len(data) < _OVERALLOCATED_BYTES:
            data = memoryview(data).tobytes()
        on_loop = get_ident() == self._loop_thread
        with self._lock:
            if self.backlog > self._congested_at:
                self._hold_back(can_wait=not on_loop)
            if self.closed:
                return
            self._append(mode, ns, data, self._shared(payload[1]) if is_token else None)
            if mode == "values" and not ns:
                self.last_values = data
            if self._announcing:
                return
            self._announcing = True
        if on_loop:
            self._loop.call_soon(self._announce)
        else:
            with suppress(RuntimeError):  # The server has stopped, and the node runs on.
                self._loop.call_soon_threadsafe(self._announce)

    def after(self, position: int) -> list[Event] | None:
        """A batch of the events after an id, or None if the first of them is not in memory."""
        with self._lock:
            start = self._index_of(position + 1)
            if start < 0:
                return None
            if start >= len(self._events):
                return []
            end = bisect_left(self._offsets, self._offsets[start] + BATCH_BYTES, start)
            return self._events[start:end]

    def take(self) -> list[Event]:
        """The events that have not been taken for storing yet."""
        with self._lock:
            start, self._taken_id = self._index_of(self._taken_id + 1), self.last_id
            return self._events[start:]

    def stored(self, batch: list[Event]) -> None:
        """Drop older events. This batch stays until the next, for followers that are keeping up."""
        if not batch:
            return
        with self._lock:
            offsets, start = self._offsets, self._index_of(batch[0].id)
            self.backlog = offsets[-1] - offsets[start + len(batch)]
            dropped = bisect_left(offsets, offsets[start] - _KEPT_BYTES)
            del self._events[:dropped], offsets[:dropped]
            self._release()

    def close(self) -> None:
        with self._lock:
            self.closed = True
            self._on_news = None  # It refers back to the log, which would then outlive its run.
            self._release()

    @types.coroutine
    def pace(self, coroutine: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
        """Await a coroutine. Where it suspends, it stays so while the log is congested."""
        step: Callable[[Any], Any] = coroutine.send
        message: Any = None
        while True:
            try:
                request = step(message)
            except StopIteration as stop:
                result: T = stop.value
                return result
            try:
                step, message = coroutine.send, (yield request)
                while self._congested:
                    self._relief = self._loop.create_future()
                    yield from self._relief
            except BaseException as error:
                step, message = coroutine.throw, error

    @property
    def _congested(self) -> bool:
        return self.backlog > self._congested_at and not self.closed

    def _hold_back(self, *, can_wait: bool) -> None:
        while can_wait and self._congested and not self._watchdog.stalled:
            self._relieved.wait(_STALL_CHECK_SECONDS)
        if self.backlog > self._max_backlog and not self.closed:
            self.overflow = EventBacklogError(
                f"More than {self._max_backlog} bytes of events are waiting to be stored. Let the "
                "node await between events, or raise STEPWIRE_MAX_EVENT_BACKLOG_BYTES."
            )
            raise self.overflow

    def _release(self) -> None:
        self._relieved.notify_all()
        if self._relief and not self._relief.done():
            self._relief.set_result(None)

    def _append(self, mode: str, ns: tuple[str, ...], data: bytes, metadata: Event | None) -> Event:
        self.last_id += 1
        event = new_event((self.last_id, mode, ns, data, metadata))
        size = len(data) + EVENT_OVERHEAD
        self._events.append(event)
        self._offsets.append(self._offsets[-1] + size)
        self.backlog += size
        return event

    def _index_of(self, event_id: int) -> int:
        return len(self._events) - 1 - (self.last_id - event_id)

    def _shared(self, metadata: object) -> Event:
        """A message's tokens all come with one metadata object, which is logged only once."""
        known = self._metadata.get(id(metadata))
        if known is None:
            if len(self._metadata) >= _OPEN_MESSAGES:
                del self._metadata[next(iter(self._metadata))]
            # Holding the object keeps its id from being reused.
            known = metadata, self._append(METADATA, (), dumps(metadata), None)
            self._metadata[id(metadata)] = known
        return known[1]

    def _announce(self) -> None:
        self._announcing = False
        if self._on_news:
            self._on_news()
