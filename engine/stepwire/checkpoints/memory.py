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
        self.records: dict[str, dict[str, bytes]] = {}
        """Only strings and bytes, which the garbage collector needn't visit."""


class InMemorySaver(BaseCheckpointSaver):
    """Keeps checkpoints for as long as the process lives."""

    def __init__(self) -> None:
        self._threads: dict[str, dict[str, _Namespace]] = {}
        self._lock = Lock()

    def save(self, thread_id: str, records: Sequence[Record]) -> None:
        # One more outcome of a step is one assignment. A fan-out's threads would queue for a lock.
        if len(records) == 1 and (step := self._step_of(thread_id, records[0])):
            step[records[0].task_id] = records[0].data
            return
        with self._lock:
            thread = self._threads.get(thread_id) or self._threads.setdefault(thread_id, {})
            for ns, checkpoint_id, task_id, data in records:
                space = thread.get(ns) or thread.setdefault(ns, _Namespace())
                if step := space.records.get(checkpoint_id):
                    step[task_id] = data
                else:
                    insort(space.ids, checkpoint_id)
                    space.records[checkpoint_id] = {task_id: data}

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
            return [
                Record(span.ns, checkpoint_id, task_id, space.records[checkpoint_id][task_id])
                for checkpoint_id in ids[start:end]
                for task_id in (list(space.records[checkpoint_id]) if span.with_steps else ("",))
            ]

    def delete_thread(self, thread_id: str) -> None:
        with self._lock:
            self._threads.pop(thread_id, None)

    async def adelete_thread(self, thread_id: str) -> None:
        self.delete_thread(thread_id)

    def _step_of(self, thread_id: str, record: Record) -> dict[str, bytes] | None:
        space = self._threads.get(thread_id, {}).get(record.ns)
        return space.records.get(record.checkpoint_id) if space else None
