"""Gathers what one attempt produces, and reports it to the server.

An event is encoded once, where it arises, and the outbox sends all that has piled up. What the
server has not stored yet is bounded, by making the node wait.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from threading import Condition, Lock
from time import monotonic
from typing import Any

from stepwire import Record
from stepwire_server.errors import Superseded
from stepwire_server.executor.outbox import Outbox
from stepwire_server.executor.protocol import Assignment, Ended, Limits, Message, Report
from stepwire_server.json_text import dumps, error_json
from stepwire_server.model import EVENT_OVERHEAD, METADATA, OPEN_MESSAGES, EventFields

_FULL_BATCH_BYTES = 2**16
"""A report this large is sent at once, so the server works on a flood while more is written."""
_THREAD_BACKLOG_BYTES = 2 * 2**20
"""A writer on a thread waits sooner than one on the loop, whose wait holds up other runs too."""
_OVERALLOCATED_BYTES = 4096
"""orjson gives even the shortest text a buffer of this size, so one that is kept is copied."""


_is_forked = False
"""A node's forked child has copies of the socket and of the next id, and must use neither."""


def _note_fork() -> None:
    global _is_forked  # noqa: PLW0603
    _is_forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


class _Receipt(Future[None]):
    def __init__(self, outbox: Outbox) -> None:
        super().__init__()
        self._outbox = outbox
        self.set_running_or_notify_cancel()  # No waiter can take the save back.

    def result(self, timeout: float | None = None) -> None:
        if not self.done():
            self._outbox.flush()
        super().result(timeout)


class _Batch:
    """One report, which grows until it is sent."""

    __slots__ = ("events", "receipt", "records", "size", "step_seconds")

    def __init__(self) -> None:
        self.events: list[EventFields] = []
        self.records: list[Record] = []
        self.step_seconds: list[float] = []
        self.size = 0
        self.receipt: Future[None] | None = None


class Reports:
    """For any thread. A writer of events waits while too many bytes are unstored."""

    def __init__(self, outbox: Outbox, assignment: Assignment, limits: Limits) -> None:
        self.limits = limits
        max_backlog = limits.max_event_backlog_bytes
        self.has_values = False
        """Whether the root graph has sent a `values` event."""
        self.has_dropped_events = False
        self._outbox = outbox
        self._key = assignment.key
        self._loop_limit = max_backlog
        self._thread_limit = min(max_backlog, _THREAD_BACKLOG_BYTES)
        self._full_size = min(max_backlog, _FULL_BATCH_BYTES)
        self._last_id = assignment.last_event_id
        self._open: _Batch | None = None
        self._unsent: list[Message] = []
        self._unstored: deque[_Batch] = deque()
        self._stored = self._saves = self._backlog = 0
        self._last_step_at: float | None = None
        self._metadata: dict[int, tuple[object, int]] = {}
        self._takes_events = self._takes_records = self._may_wait = True
        self._error: bytes | None = None
        self._lock = Lock()
        self._relieved = Condition(self._lock)

    def put(self, ns: tuple[str, ...], mode: str, payload: Any) -> None:
        """Add an event."""
        if _is_forked:
            return
        is_token = mode == "messages"
        data = dumps(payload[0] if is_token else payload)
        if len(data) < _OVERALLOCATED_BYTES:
            data = memoryview(data).tobytes()
        with self._lock:
            is_urgent = self._open is None and self._outbox.is_quiet
            if self._backlog > self._thread_limit:
                self._hold_back()
            if self._takes_events:
                self._append(mode, ns, data, self._metadata_id(payload[1]) if is_token else None)
                if mode == "values" and not ns:
                    self.has_values = True
            is_full = self._open is not None and self._open.size >= self._full_size
        if is_urgent or is_full:
            self._outbox.flush()

    def save(self, records: Sequence[Record]) -> Future[None]:
        """Add records. The future ends once the server has committed them."""
        if _is_forked:
            raise RuntimeError("A forked child can't write to its parent's run.")
        with self._lock:
            if not self._takes_records:
                refused: Future[None] = Future()
                refused.set_exception(Superseded())
                return refused
            batch = self._open or self._begin_batch()
            batch.records += records
            self._saves += 1
            if records and not records[0].ns and not records[0].task_id:
                self._time_step(batch)
            batch.receipt = batch.receipt or _Receipt(self._outbox)
            return batch.receipt

    def fail(self, error: Exception) -> None:
        """Take nothing more, and end in that error even if the graph returns."""
        with self._lock:
            self._error = self._error or error_json(type(error).__name__, str(error))
            self._takes_events = self._takes_records = False
            self._relieved.notify_all()

    def close(self, ended: Ended) -> None:
        """Send what is left, and then the end. A node that runs on is no longer heard."""
        with self._lock:
            self._takes_events = self._takes_records = False
            self._relieved.notify_all()
            self._seal()
            self._unsent.append(
                Ended(self._key, "error", error=self._error) if self._error else ended
            )
        self._outbox.post(self._take)

    def on_stored(self, reports: int) -> None:
        with self._lock:
            number = min(reports - self._stored, len(self._unstored))  # They may be given up.
            stored = [self._unstored.popleft() for _ in range(number)]
            self._stored = reports
            self._backlog -= sum(batch.size for batch in stored)
            self._relieved.notify_all()
        for batch in stored:
            if batch.receipt:
                batch.receipt.set_result(None)

    def on_rejected(self) -> None:
        """Fail every save that the server has not confirmed, and every later one."""
        with self._lock:
            self._takes_events = self._takes_records = False
            self._relieved.notify_all()
            lost = [*self._unstored, *filter(None, [self._open])]
            self._unstored.clear()
            self._open = None
        for batch in lost:
            if batch.receipt:
                batch.receipt.set_exception(Superseded())

    def stop_waiting(self) -> None:
        """For an aborted run, which must unwind even while the database is away."""
        with self._lock:
            self._may_wait = False
            self._relieved.notify_all()

    def _hold_back(self) -> None:
        limit = self._loop_limit if self._outbox.is_on_loop else self._thread_limit
        while self._backlog > limit and self._takes_events:
            if self._may_wait:
                self._relieved.wait()
            else:
                self._takes_events, self.has_dropped_events = False, True

    def _append(self, mode: str, ns: tuple[str, ...], data: bytes, metadata_id: int | None) -> int:
        batch = self._open or self._begin_batch()
        self._last_id += 1
        batch.events.append((self._last_id, mode, ns, data, metadata_id))
        size = len(data) + EVENT_OVERHEAD
        batch.size += size
        self._backlog += size
        return self._last_id

    def _metadata_id(self, metadata: object) -> int:
        """A message's tokens all come with one metadata object, which is sent only once."""
        known = self._metadata.get(id(metadata))
        if known is None:
            if len(self._metadata) >= OPEN_MESSAGES:
                del self._metadata[next(iter(self._metadata))]
            # Holding the object keeps its id from being reused.
            known = metadata, self._append(METADATA, (), dumps(metadata), None)
            self._metadata[id(metadata)] = known
        return known[1]

    def _time_step(self, batch: _Batch) -> None:
        last, self._last_step_at = self._last_step_at, monotonic()
        if last is not None:
            batch.step_seconds.append(self._last_step_at - last)

    def _begin_batch(self) -> _Batch:
        self._open = batch = _Batch()
        self._outbox.post(self._take)
        return batch

    def _seal(self) -> None:
        if batch := self._open:
            self._unsent.append(
                Report(self._key, batch.events, batch.records, self._saves, batch.step_seconds)
            )
            self._open, batch.events, batch.records = None, [], []
            self._unstored.append(batch)

    def _take(self) -> list[Message]:
        with self._lock:
            self._seal()
            taken, self._unsent = self._unsent, []
        return taken
