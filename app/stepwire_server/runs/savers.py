"""One thread's checkpoints, as the engine sees them."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial

from stepwire import BaseCheckpointSaver, Record, Span
from stepwire_server.storage.bundle import Storage
from stepwire_server.storage.database import Database
from stepwire_server.storage.records import load_records, within


class ThreadSaver(BaseCheckpointSaver):
    """For reading."""

    def __init__(self, storage: Storage, thread_key: int) -> None:
        self.recent = storage.states
        self._storage = storage
        self._thread_key = thread_key

    def load(self, thread_id: str, span: Span) -> Future[Sequence[Record]] | Sequence[Record]:
        return self._storage.background.submit(partial(self._read, span))

    def save(self, thread_id: str, records: Sequence[Record]) -> Future[None] | None:
        raise NotImplementedError("A served thread is changed by a run, or through the API.")

    def delete_thread(self, thread_id: str) -> None:
        raise NotImplementedError("A served thread is deleted through the API.")

    async def _read(self, span: Span, database: Database) -> Sequence[Record]:
        return await database.read(partial(load_records, thread_key=self._thread_key, span=span))


class DraftSaver(ThreadSaver):
    """For an edit. What it is given to save, it only keeps in `records`, and reads back."""

    def __init__(self, storage: Storage, thread_key: int) -> None:
        super().__init__(storage, thread_key)
        self.records: list[Record] = []

    def save(self, thread_id: str, records: Sequence[Record]) -> None:
        self.records += records

    async def _read(self, span: Span, database: Database) -> Sequence[Record]:
        return within(span, [*await super()._read(span, database), *self.records])
