"""A saver for tests and single processes."""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections.abc import Sequence
from threading import Lock

from stepwire.checkpoints.saver import BaseCheckpointSaver, Record, Span


class _Namespace:
    __slots__ = ("ids", "records")

    def __init__(self) -> None:
        self.ids: list[str] = []
        self.records: dict[str, dict[str, Record]] = {}


class InMemorySaver(BaseCheckpointSaver):
    """Keeps checkpoints for as long as the process lives."""

    def __init__(self) -> None:
        self._threads: dict[str, dict[str, _Namespace]] = {}
        self._lock = Lock()

    def save(self, thread_id: str, records: Sequence[Record]) -> None:
        with self._lock:
            thread = self._threads.setdefault(thread_id, {})
            for record in records:
                ns, checkpoint_id, task_id, _ = record
                space = thread.get(ns) or thread.setdefault(ns, _Namespace())
                if checkpoint_id not in space.records:
                    insort(space.ids, checkpoint_id)
                    space.records[checkpoint_id] = {}
                space.records[checkpoint_id][task_id] = record

    def load(self, thread_id: str, span: Span) -> list[Record]:
        with self._lock:
            space = self._threads.get(thread_id, {}).get(span.ns)
            if space is None:
                return []
            ids = space.ids
            start = 0 if span.oldest is None else bisect_left(ids, span.oldest)
            end = len(ids) if span.newest is None else bisect_right(ids, span.newest)
            if span.limit is not None:
                start = max(start, end - span.limit)
            steps = [space.records[checkpoint_id] for checkpoint_id in ids[start:end]]
            if span.with_steps:
                return [record for step in steps for record in step.values()]
            return [step[""] for step in steps]

    def delete_thread(self, thread_id: str) -> None:
        with self._lock:
            self._threads.pop(thread_id, None)

    async def adelete_thread(self, thread_id: str) -> None:
        self.delete_thread(thread_id)
