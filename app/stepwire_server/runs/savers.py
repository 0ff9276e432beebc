"""One thread's checkpoints, as the engine sees them: in a read, in an edit and in a run."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from time import monotonic

from stepwire import BaseCheckpointSaver, Record, Span
from stepwire_server.dispatch.recorder import Recorder
from stepwire_server.model import Run, Thread
from stepwire_server.runs.parts import Parts
from stepwire_server.storage.database import Database, retry_while_unavailable
from stepwire_server.storage.records import load_records, within
from stepwire_server.storage.storage import Storage

_NEWEST = Span("", limit=1)


class ThreadSaver(BaseCheckpointSaver):
    """For reading. A claim begins an epoch, so a run names the one before."""

    def __init__(self, storage: Storage, thread: Thread, epoch: int | None = None) -> None:
        self.recent = storage.states
        head = storage.latest.after(thread, thread.epoch if epoch is None else epoch)
        self.newest = None if head is None or head.records is None else list(head.records)
        """The records of the root graph's newest checkpoint, if they are known without a query."""
        self._storage = storage
        self._thread_key = thread.key

    def load(self, thread_id: str, span: Span) -> Future[Sequence[Record]] | Sequence[Record]:
        if span == _NEWEST and self.newest is not None:
            return within(span, self.newest)
        return self._storage.background.submit(partial(self._read, span))

    def save(self, thread_id: str, records: Sequence[Record]) -> Future[None] | None:
        raise NotImplementedError("A served thread is changed by a run, or through the API.")

    def delete_thread(self, thread_id: str) -> None:
        raise NotImplementedError("A served thread is deleted through the API.")

    async def _read(self, span: Span, database: Database) -> Sequence[Record]:
        return await database.read(partial(load_records, thread_key=self._thread_key, span=span))


class DraftSaver(ThreadSaver):
    """What it is given to save, it only keeps in `records`, and reads back."""

    def __init__(self, storage: Storage, thread: Thread) -> None:
        super().__init__(storage, thread)
        self.records: list[Record] = []

    def save(self, thread_id: str, records: Sequence[Record]) -> None:
        self.records += records
        if self.newest is not None:
            self.newest += records

    async def _read(self, span: Span, database: Database) -> Sequence[Record]:
        return within(span, [*await super()._read(span, database), *self.records])


class RunSaver(ThreadSaver):
    """Hands what it saves to the attempt's recorder, and waits out an outage when it reads."""

    def __init__(self, parts: Parts, thread: Thread, run: Run, recorder: Recorder) -> None:
        super().__init__(parts.storage, thread, thread.epoch - 1)
        self.applied = False
        """Whether the run has changed its thread's state."""
        self._run = run
        self._recorder = recorder
        self._monitor = parts.monitor
        self._last_step_at: float | None = None

    def save(self, thread_id: str, records: Sequence[Record]) -> Future[None] | None:
        if records and not records[0].ns:
            self.applied = True
            if not records[0].task_id:
                self._time_step()
        if (newest := self.newest) is not None:
            _keep_newest(newest, records)
        return self._recorder.save(records)

    async def _read(self, span: Span, database: Database) -> Sequence[Record]:
        found: Sequence[Record] = await retry_while_unavailable(
            partial(super()._read, span, database)
        )
        if span == _NEWEST and not self._recorder.saves:
            self.newest = list(found)
        return found

    def _time_step(self) -> None:
        last, self._last_step_at = self._last_step_at, monotonic()
        if last is not None:
            self._monitor.stepped(self._run, self._last_step_at - last)


def _keep_newest(newest: list[Record], records: Sequence[Record]) -> None:
    for record in records:
        newest_id = newest[0].checkpoint_id if newest else ""
        if not record.ns and record.checkpoint_id > newest_id:
            newest[:] = [record]
        elif not record.ns and record.checkpoint_id == newest_id:
            newest.append(record)
