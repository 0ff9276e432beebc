"""A thread's checkpoints, as the engine sees them when no run is writing."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial

from stepwire import BaseCheckpointSaver, Record, Span
from stepwire_server.storage.bundle import Storage
from stepwire_server.storage.database import Database, patiently
from stepwire_server.storage.records import load_records, within


class ThreadSaver(BaseCheckpointSaver):
    """Reads one thread. What it is given to save, it keeps as a `draft` and reads back."""

    patient = False

    def __init__(self, storage: Storage, thread_key: int) -> None:
        self.draft: list[Record] = []
        self.recent = storage.states
        self._storage = storage
        self._thread_key = thread_key

    def save(self, thread_id: str, records: Sequence[Record]) -> Future[None] | None:
        self.draft += records
        return None

    def load(self, thread_id: str, span: Span) -> Future[Sequence[Record]] | Sequence[Record]:
        query = partial(load_records, thread_key=self._thread_key, span=span)
        draft = list(self.draft)

        async def read(database: Database) -> Sequence[Record]:
            attempt = partial(database.read, query)
            stored: list[Record] = await (patiently(attempt) if self.patient else attempt())
            return within(span, stored + draft) if draft else stored

        return self._storage.background.submit(read)

    def delete_thread(self, thread_id: str) -> None:
        raise NotImplementedError("A served thread is deleted through the API.")
