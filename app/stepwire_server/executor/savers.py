"""One thread's checkpoints, as the engine sees them: in a read, in an edit and in a run."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future

from stepwire import BaseCheckpointSaver, RecentStates, Record, Span
from stepwire_server.errors import StateTooLarge, TooLarge
from stepwire_server.executor.calls import LoadRecords, ThreadRef
from stepwire_server.executor.link import Link
from stepwire_server.executor.reports import Reports
from stepwire_server.executor.state_sizes import StateSizes
from stepwire_server.spans import NEWEST, keep_newest, within


class ThreadSaver(BaseCheckpointSaver):
    """Reads a thread from the server."""

    _waits_out_outages = False

    def __init__(self, link: Link, recent: RecentStates, thread: ThreadRef) -> None:
        self.recent = recent.of(thread.key)  # Two owners may each have a thread of that id.
        self._link = link
        self._thread = thread
        self._loaded_bytes = self._loaded_states = 0
        self._newest = None if thread.newest is None else list(thread.newest)

    def load(self, thread_id: str, span: Span) -> Future[Sequence[Record]] | Sequence[Record]:
        at_hand: Sequence[Record] | None = self._newest if span == NEWEST else None
        at_hand = at_hand if self._thread.records is None else self._thread.records
        if at_hand is not None:
            records = within(span, at_hand)
            self._count_loaded(span, records)
            return records
        return self._link.submit(self._read(span))

    def save(self, thread_id: str, records: Sequence[Record]) -> Future[None] | None:
        raise NotImplementedError("A served thread is changed by a run, or through the API.")

    def delete_thread(self, thread_id: str) -> None:
        raise NotImplementedError("A served thread is deleted through the API.")

    async def _read(self, span: Span) -> Sequence[Record]:
        request = LoadRecords(self._thread.key, span, retry=self._waits_out_outages)
        records = await self._link.channel.call(request)
        self._count_loaded(span, records)
        return records

    def _count_loaded(self, span: Span, records: Sequence[Record]) -> None:
        """A state is no larger than the records that it is made from."""
        self._loaded_bytes += sum(len(record.data) for record in records)
        if span.with_steps:  # The others are only links on the way to those.
            self._loaded_states += sum(not record.task_id for record in records)
        most = self._thread.max_bytes
        if most and self._loaded_bytes * self._loaded_states > most:
            raise TooLarge("page_too_large", "Read fewer checkpoints at a time.")

    def _note(self, records: Sequence[Record]) -> None:
        if self._newest is not None:
            keep_newest(self._newest, records)


class DraftSaver(ThreadSaver):
    """What it is given to save, it only keeps in `records`, and reads back."""

    def __init__(self, link: Link, recent: RecentStates, thread: ThreadRef) -> None:
        super().__init__(link, recent, thread)
        self.records: list[Record] = []

    def save(self, thread_id: str, records: Sequence[Record]) -> None:
        self.records += records
        self._note(records)

    async def _read(self, span: Span) -> Sequence[Record]:
        return within(span, [*await super()._read(span), *self.records])


class RunSaver(ThreadSaver):
    """Hands what it saves to the attempt's reports, unless the state would pass its limit.

    A step's writes count as part of its state, so none is kept that could never be applied.
    """

    _waits_out_outages = True

    def __init__(
        self, link: Link, recent: RecentStates, thread: ThreadRef, reports: Reports
    ) -> None:
        super().__init__(link, recent, thread)
        self._reports = reports
        self._limit = reports.limits.max_state_bytes
        self._sizes = StateSizes(self.recent.of(thread.id))

    def save(self, thread_id: str, records: Sequence[Record]) -> Future[None]:
        if (size := self._sizes.add_saved(records)) > self._limit:
            error = StateTooLarge(size, self._limit)
            self._reports.fail(error)  # A graph doesn't wait for its last save, so may not hear.
            raise error
        self._note(records)
        return self._reports.save(records)

    def _count_loaded(self, span: Span, records: Sequence[Record]) -> None:
        self._sizes.add_loaded(records)
