"""Stores what one attempt reports: the engine's records, and the run's events.

Whatever has piled up when a transaction starts goes into it, so an event is never stored later
than the checkpoint that follows it. Each batch is checked against the attempt's fence, and is
refused once the thread has moved on to another epoch or has been deleted.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any, Protocol, TypeAlias

from stepwire import Record
from stepwire_server.errors import Superseded
from stepwire_server.events.buffer import EventBuffer
from stepwire_server.executor.protocol import Report, is_progress
from stepwire_server.model import RETURNED, Fence, Run, Thread
from stepwire_server.runs import lifecycle
from stepwire_server.spans import keep_newest
from stepwire_server.storage.committer import Change
from stepwire_server.storage.events import BATCH_BYTES, Event, pack_events
from stepwire_server.storage.latest_checkpoints import LatestCheckpoint
from stepwire_server.storage.state_json import NO_STATE_JSON, StateJsonWriter
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.transaction import Transaction
from stepwire_server.storage.writer import Row

LastChange: TypeAlias = Callable[[Transaction, Thread, Run, bytes | None], None]
"""Ends an attempt, given its output as it is to be stored."""

_BEATS_PER_DELAY = 10


class Listener(Protocol):
    def on_stored(self, reports: int, *, progressed: bool) -> None:
        """The first so many reports are committed. `progressed` if the run has got further."""

    def on_failure(self, error: Exception) -> None:
        """A batch can't be stored, and no later one will be."""


@dataclass(slots=True)
class _Batch:
    """Open to more records until a transaction seals it."""

    number: int
    records: list[Record] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    output: bytes | None = None
    reports: int = 0
    is_progress: bool = False
    rows: tuple[list[Row], list[Row]] | None = None
    """Those of its events, and of the states that they refer to."""


class Recorder:
    """An event that no checkpoint follows is stored within `event_delay` seconds."""

    def __init__(
        self, storage: Storage, thread: Thread, events: EventBuffer, event_delay: float
    ) -> None:
        self.applied = False
        """Whether the run has changed its thread's state."""
        self.failure: Exception | None = None
        self.newest: list[Record] | None = None
        """The records of the thread's newest checkpoint, once they have been loaded."""
        self._storage = storage
        self._thread = thread
        self._run = run = events.run
        self._fence = Fence(thread.key, thread.epoch, run.id, run.attempt)
        self._events = events
        self._event_delay = event_delay
        self._states = StateJsonWriter(thread.key, NO_STATE_JSON)
        self._has_crashes = run.crashes > 0
        self._reports = self._saves = 0
        self._batch_numbers = count()
        self._open: _Batch | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._listener: Listener | None = None

    async def open(self, listener: Listener) -> list[Record]:
        """Find where the thread stands, and return the records of its newest checkpoint."""
        self._listener = listener
        # Claiming a run begins an epoch, so what it goes on from belongs to the one before.
        latest = await self._storage.latest_checkpoint(self._thread, self._thread.epoch - 1)
        self._states.latest, self.newest = latest.state_json, list(latest.records or ())
        return self.newest

    def add(self, report: Report) -> None:
        """Its events are in the buffer already."""
        self._reports, self._saves = self._reports + 1, report.saves
        if report.records:
            records = list(map(Record._make, report.records))
            self.applied = self.applied or any(not record.ns for record in records)
            assert self.newest is not None
            keep_newest(self.newest, records)
            self._open_batch().records += records
        elif self._events.backlog >= BATCH_BYTES:
            self._open_batch()
        else:
            self.store_events_soon()

    def store_events_soon(self) -> None:
        if self._timer is None:
            # On a beat that all runs share, so that many of them share a commit.
            loop, delay = asyncio.get_running_loop(), self._event_delay
            past_beat = loop.time() % (delay / _BEATS_PER_DELAY)
            self._timer = loop.call_later(delay - past_beat, self._on_timer)

    async def flush(self) -> None:
        """Wait until all that was reported has been stored, or has failed to be."""
        self._open_batch()
        await self._storage.committer.change(lambda _: None, self._run.thread_key, retry=True)

    async def close(self, output: bytes | None, last: LastChange) -> None:
        """Store what is left, and make the `last` change in the same transaction."""
        self.detach()
        batch = _Batch(next(self._batch_numbers), output=output)
        known_failure = self.failure

        def apply(tx: Transaction) -> None:
            thread, run = self._fence.check(tx.thread(self._run.thread_key)), tx.run(self._run.id)
            assert run
            if self.failure is not known_failure:
                # An earlier batch has failed since the outcome was worked out, so that is wrong.
                raise Superseded
            if not self.failure:
                self._write(tx, thread, batch)
            last(tx, thread, run, None if self.failure else batch.output)
            if run.ended and not self.failure and self.newest is not None:
                tx.after_commit.append(partial(self._remember_latest, run))

        committer = self._storage.committer
        await committer.change(apply, self._run.thread_key, self._run.id, retry=True)

    def detach(self) -> None:
        """The attempt is over, and wants to hear no more."""
        self._listener = None
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _open_batch(self) -> _Batch:
        if self._open is None:
            self._open = batch = _Batch(next(self._batch_numbers))
            apply, done = partial(self._apply, batch), partial(self._done, batch)
            run_id = self._run.id if self._has_crashes else None
            self._storage.committer.submit(
                Change(apply, done, self._run.thread_key, run_id, retry=True)
            )
        return self._open

    def _on_timer(self) -> None:
        self._timer = None
        if self._events.backlog:
            self._open_batch()

    def _seal(self, batch: _Batch) -> tuple[list[Row], list[Row]]:
        """The batch's rows. They are made once, however often the transaction is tried."""
        if batch.rows is None:
            self._open = None if self._open is batch else self._open
            batch.events, batch.reports = self._events.take(), self._reports
            batch.is_progress = is_progress(self._saves) and bool(batch.records)
            events = list(pack_events(self._run, batch.events, self._states))
            batch.output = batch.output and self._states.pack_output(batch.output)
            batch.rows = events, self._states.take_rows()
        return batch.rows

    def _apply(self, batch: _Batch, tx: Transaction) -> None:
        self._seal(batch)
        if self.failure:
            raise Superseded
        thread = self._fence.check(tx.thread(self._run.thread_key))
        self._write(tx, thread, batch)
        if batch.is_progress and self._has_crashes and (run := tx.run(self._run.id)):
            lifecycle.note_progress(tx, thread, run)

    def _write(self, tx: Transaction, thread: Thread, batch: _Batch) -> None:
        tx.add_events(self._run, *self._seal(batch))
        tx.add_records(thread, batch.records, batch.number)

    def _done(self, batch: _Batch, _: Any, error: Exception | None) -> None:
        if error is None:
            self._events.stored(batch.events)
            self._has_crashes = self._has_crashes and not batch.is_progress
            if self._listener:
                self._listener.on_stored(batch.reports, progressed=batch.is_progress)
        elif self.failure is None:
            self.failure = error
            if self._listener:
                self._listener.on_failure(error)

    def _remember_latest(self, ended: Run) -> None:
        # The records of a run that didn't return may have been rolled back.
        records = tuple(self.newest or ()) if ended.status in RETURNED else None
        latest = LatestCheckpoint(self._states.latest, records)
        self._storage.latest.put(ended, self._thread.epoch, latest)
