"""One thread's checkpoints, as the engine sees them: in a read, in an edit and in a run."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future

from stepwire import BaseCheckpointSaver, RecentStates, Record, Span
from stepwire_server.executor.calls import LoadRecords, ThreadRef
from stepwire_server.executor.link import Link
from stepwire_server.executor.reports import Reports
from stepwire_server.spans import NEWEST, keep_newest, within


class ThreadSaver(BaseCheckpointSaver):
    """Reads a thread from the server."""

    _waits_out_outages = False

    def __init__(self, link: Link, recent: RecentStates, thread: ThreadRef) -> None:
        self.recent = recent
        self._link = link
        self._thread_key = thread.key
        self._newest = None if thread.newest is None else list(thread.newest)

    def load(self, thread_id: str, span: Span) -> Future[Sequence[Record]] | Sequence[Record]:
        if span == NEWEST and self._newest is not None:
            return within(span, self._newest)
        return self._link.submit(self._read(span))

    def save(self, thread_id: str, records: Sequence[Record]) -> Future[None] | None:
        raise NotImplementedError("A served thread is changed by a run, or through the API.")

    def delete_thread(self, thread_id: str) -> None:
        raise NotImplementedError("A served thread is deleted through the API.")

    async def _read(self, span: Span) -> Sequence[Record]:
        request = LoadRecords(self._thread_key, span, retry=self._waits_out_outages)
        return await self._link.channel.call(request)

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
    """Hands what it saves to the attempt's reports."""

    _waits_out_outages = True

    def __init__(
        self, link: Link, recent: RecentStates, thread: ThreadRef, reports: Reports
    ) -> None:
        super().__init__(link, recent, thread)
        self._reports = reports

    def save(self, thread_id: str, records: Sequence[Record]) -> Future[None]:
        self._note(records)
        return self._reports.save(records)
