"""Stands between LangGraph's many small writes and a saver."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from threading import RLock
from typing import NamedTuple

from stepwire import BaseCheckpointSaver, InMemorySaver, Record, Span


class Namespace(NamedTuple):
    """Where one graph of a thread keeps its checkpoints. The root graph's has no name."""

    thread_id: str
    name: str = ""


class BufferedSaver(BaseCheckpointSaver):
    """Can hold records back to store them as one write, and reads back what isn't stored yet."""

    def __init__(self, saver: BaseCheckpointSaver) -> None:
        self.recent = saver.recent
        self.receipt: Future[None] | None = None
        """That of the last write. Writes are ordered, so it stands for all of them."""
        self._saver = saver
        self._held: dict[str, list[Record]] | None = None
        self._unstored: dict[Namespace, dict[tuple[str, str], Record]] = {}
        """In each, by the ids of the checkpoint and the task."""
        self._lock = RLock()

    def hold(self) -> None:
        self._held = {}

    def release(self) -> None:
        with self._lock:
            held, self._held = self._held or {}, None
            for thread_id, records in held.items():
                self._send(thread_id, sorted(records, key=lambda record: bool(record.ns)))

    def save(self, thread_id: str, records: Sequence[Record]) -> None:
        with self._lock:
            for record in records:
                unstored = self._unstored.setdefault(Namespace(thread_id, record.ns), {})
                unstored[record.checkpoint_id, record.task_id] = record
            if self._held is None:
                self._send(thread_id, records)
            else:
                self._held.setdefault(thread_id, []).extend(records)

    def load(self, thread_id: str, span: Span) -> Future[Sequence[Record]] | Sequence[Record]:
        with self._lock:
            unstored = list(self._unstored.get(Namespace(thread_id, span.ns), {}).values())
        stored = self._saver.load(thread_id, span)
        if not unstored:
            return stored
        if not isinstance(stored, Future):
            return _overlay(stored, unstored, span)
        merged: Future[Sequence[Record]] = Future()

        def merge(loaded: Future[Sequence[Record]]) -> None:
            try:
                merged.set_result(_overlay(loaded.result(), unstored, span))
            except Exception as error:
                merged.set_exception(error)

        stored.add_done_callback(merge)
        return merged

    def delete_thread(self, thread_id: str) -> Future[None] | None:
        return self._saver.delete_thread(thread_id)

    def _send(self, thread_id: str, records: Sequence[Record]) -> None:
        receipt = self._saver.save(thread_id, records)
        if receipt is None:
            self._forget(thread_id, records)
        else:
            self.receipt = receipt
            receipt.add_done_callback(partial(self._forget, thread_id, records))

    def _forget(self, thread_id: str, records: Sequence[Record], _: object = None) -> None:
        with self._lock:
            for record in records:
                ns, key = Namespace(thread_id, record.ns), (record.checkpoint_id, record.task_id)
                unstored = self._unstored.get(ns, {})
                if unstored.get(key) is record:
                    del unstored[key]
                    if not unstored:
                        del self._unstored[ns]


def _overlay(stored: Sequence[Record], unstored: list[Record], span: Span) -> list[Record]:
    known = {record.checkpoint_id for record in (*stored, *unstored) if not record.task_id}
    both = InMemorySaver()
    both.save("", [record for record in (*stored, *unstored) if record.checkpoint_id in known])
    return both.load("", span)
