"""Stores what one attempt produces: the engine's records, and the run's events.

Whatever has piled up when a transaction starts goes into it, so an event is never stored later
than the checkpoint that follows it. Each batch carries the attempt's epoch, and is refused once
the thread has moved on to another epoch or has been deleted.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import count
from threading import Lock, get_ident
from typing import Any, TypeAlias

from stepwire import Record
from stepwire_server.events.buffer import EventBuffer
from stepwire_server.model import Run, Thread
from stepwire_server.runs import lifecycle
from stepwire_server.runs.parts import Parts
from stepwire_server.storage.committer import Change
from stepwire_server.storage.database import retry_while_unavailable
from stepwire_server.storage.events import BATCH_BYTES, Event, pack_events
from stepwire_server.storage.fence import Fence, Superseded
from stepwire_server.storage.state_json import (
    LATEST,
    NO_STATE_JSON,
    StateJson,
    StateJsonWriter,
    load_state_json,
)
from stepwire_server.storage.transaction import Transaction
from stepwire_server.storage.writer import Row

LastChange: TypeAlias = Callable[[Transaction, Thread, Run, bytes | None], None]
"""Ends an attempt, given its output as it is to be stored."""

_BEATS_PER_DELAY = 10


class _Receipt(Future[None]):
    def __init__(self, loop_thread: int) -> None:
        super().__init__()
        self._loop_thread = loop_thread

    def result(self, timeout: float | None = None) -> None:
        # An async node that calls a subgraph's blocking `invoke` holds up the loop that would
        # commit. Its writes keep their order, and are stored as soon as it lets go.
        if self.done() or get_ident() != self._loop_thread:
            super().result(timeout)


class _Batch:
    """Open to more records until a transaction seals it."""

    def __init__(self, number: int, loop_thread: int) -> None:
        self.number = number
        self.records: list[Record] = []
        self.receipt = _Receipt(loop_thread)
        self.events: list[Event] = []
        self.output: bytes | None = None
        self.rows: tuple[list[Row], list[Row]] | None = None


class Recorder:
    """`on_failure` is called if a batch can't be stored."""

    def __init__(
        self, parts: Parts, run: Run, fence: Fence, log: EventBuffer, on_failure: Callable[[], None]
    ) -> None:
        self.saves = 0
        self.failure: Exception | None = None
        self._is_suspect = run.crashes > 0
        self._parts = parts
        self._documents = StateJsonWriter(run.thread_key, NO_STATE_JSON)
        self._run = run
        self._fence = fence
        self._log = log
        self._on_failure = on_failure
        self._batch_numbers = count()
        self._open: _Batch | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._lock = Lock()
        self._loop, self._loop_thread = asyncio.get_running_loop(), get_ident()

    @property
    def document(self) -> StateJson:
        """The thread's latest."""
        return self._documents.latest

    async def open(self, thread: Thread) -> None:
        """Find the document that the thread's next one is to be a delta from."""
        storage = self._parts.storage
        if head := storage.latest.after(thread, thread.epoch - 1):
            self._documents.latest = head.document
        else:
            load = partial(load_state_json, thread_key=thread.key, number=LATEST)
            self._documents.latest = await retry_while_unavailable(
                partial(storage.database.read, load)
            )

    def save(self, records: Sequence[Record]) -> Future[None] | None:
        """From any thread."""
        self.saves += 1
        receipt = self._add(records)
        on_loop = get_ident() == self._loop_thread
        return receipt if on_loop else self._parts.watchdog.unless_stalled(receipt)

    def store_events_within(self, seconds: float) -> None:
        """Events that no checkpoint follows are stored in good time, many to a row."""
        if self._log.backlog >= BATCH_BYTES:
            self._add(())
        elif self._timer is None:
            # On a beat that all runs share, so that many of them share a commit.
            past_beat = self._loop.time() % (seconds / _BEATS_PER_DELAY)
            self._timer = self._loop.call_later(seconds - past_beat, self._on_timer)

    async def flush(self) -> None:
        """Wait until all that was saved has been stored, or has failed to be."""
        with suppress(Exception):
            await asyncio.shield(asyncio.wrap_future(self._add(())))

    async def close(self, output: bytes | None, last: LastChange) -> None:
        """Store what is left, and make the `last` change in the same transaction."""
        if self._timer:
            self._timer.cancel()
        batch = self._new_batch()
        batch.output = output
        known_failure = self.failure

        def apply(tx: Transaction) -> None:
            thread, run = self._fence.check(tx.thread(self._run.thread_key)), tx.run(self._run.id)
            assert run
            if self.failure is not known_failure:  # The ending counted on that batch.
                raise Superseded
            if not self.failure:
                self._write(tx, thread, batch)
            last(tx, thread, run, None if self.failure else batch.output)

        committer = self._parts.storage.committer
        await committer.change(apply, self._run.thread_key, self._run.id, retry=True)

    def _add(self, records: Sequence[Record]) -> Future[None]:
        with self._lock:
            batch, is_new = self._open or self._new_batch(), self._open is None
            batch.records += records
            self._open = batch
        if is_new and get_ident() == self._loop_thread:
            self._submit(batch)
        elif is_new:
            with suppress(RuntimeError):  # The server has stopped, and the node runs on.
                self._loop.call_soon_threadsafe(self._submit, batch)
        return batch.receipt

    def _new_batch(self) -> _Batch:
        return _Batch(next(self._batch_numbers), self._loop_thread)

    def _seal(self, batch: _Batch) -> tuple[list[Row], list[Row]]:
        """The batch's rows. They are made once, however often the transaction is tried."""
        if batch.rows is None:
            with self._lock:
                self._open = None if self._open is batch else self._open
            batch.events = self._log.take()
            events = list(pack_events(self._run, batch.events, self._documents))
            batch.output = batch.output and self._documents.pack_output(batch.output)
            batch.rows = events, self._documents.take_rows()
        return batch.rows

    def _on_timer(self) -> None:
        self._timer = None
        if self._log.backlog:
            self._add(())

    def _submit(self, batch: _Batch) -> None:
        run = self._run
        apply, done = partial(self._apply, batch), partial(self._done, batch)
        run_id = run.id if self._is_suspect else None
        change = Change(apply, done, run.thread_key, run_id, retry=True)
        self._parts.storage.committer.submit(change)

    def _apply(self, batch: _Batch, tx: Transaction) -> None:
        self._seal(batch)
        if self.failure:
            raise Superseded
        thread = self._fence.check(tx.thread(self._run.thread_key))
        self._write(tx, thread, batch)
        # An attempt's first save may only note where it goes on from.
        if self._is_suspect and self.saves > 1 and batch.records and (run := tx.run(self._run.id)):
            lifecycle.note_progress(tx, thread, run)
            tx.after_commit.append(self._clear_suspicion)

    def _clear_suspicion(self) -> None:
        self._is_suspect = False

    def _write(self, tx: Transaction, thread: Thread, batch: _Batch) -> None:
        tx.add_events(self._run, *self._seal(batch))
        tx.add_records(thread, batch.records, batch.number)

    def _done(self, batch: _Batch, _: Any, error: Exception | None) -> None:
        if error is None:
            self._log.stored(batch.events)
            batch.receipt.set_result(None)
            return
        self.failure = self.failure or error
        batch.receipt.set_exception(self.failure)
        self._on_failure()
