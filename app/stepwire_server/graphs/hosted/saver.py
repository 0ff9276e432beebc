"""A hosted thread's records, as the saver that LangGraph would read them from.

Each of LangGraph's channels is a value of the engine's state, beside a header and the caller's
metadata. A task's writes are one outcome, whose first write is the task's path.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint import base as lg
from langgraph.constants import TASKS
from langgraph.types import Send

from stepwire import InMemorySaver, Record, Span
from stepwire.hosting import BLOCKING, SENDS, StoredCheckpoint, ThreadReader, run_without_loop
from stepwire_langgraph.checkpoints import Notes
from stepwire_server.graphs.hosted.values import STRICT, restored

_HEADER, _LABELS = "__header__", "__labels__"
_NOTES = "notes"
"""The id of the task whose writes are the host's notes."""
_PAGE = 16


class HostedSaver(lg.BaseCheckpointSaver[int]):
    """Holds one thread, and can't be written to."""

    def __init__(self, thread_id: str, records: Sequence[Record]) -> None:
        super().__init__(serde=STRICT)
        held = InMemorySaver()
        held.save(thread_id, records)
        self._reader = ThreadReader(held, thread_id, BLOCKING)
        self._newest_first = sorted(
            {(record.checkpoint_id, record.ns) for record in records if not record.task_id},
            reverse=True,
        )
        self._ids: dict[str, list[str]] = {}
        for checkpoint_id, ns in reversed(self._newest_first):
            self._ids.setdefault(ns, []).append(checkpoint_id)
        self._page: dict[tuple[str, str], StoredCheckpoint] = {}

    def get_tuple(self, config: RunnableConfig) -> lg.CheckpointTuple | None:
        address = config["configurable"]
        stored = self._read(address["checkpoint_ns"], address["checkpoint_id"])
        return self._as_tuple(stored) if stored else None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[lg.CheckpointTuple]:
        """The checkpoints of every namespace."""
        bound = lg.get_checkpoint_id(before) if before else None
        older = [address for address in self._newest_first if not bound or address[0] < bound]
        for checkpoint_id, ns in older[:limit]:
            if stored := self._read(ns, checkpoint_id):
                yield self._as_tuple(stored)

    def notes_at(self, ns: str, checkpoint_id: str) -> Notes:
        stored = self._read(ns, checkpoint_id)
        outcome = stored.outcomes().get(_NOTES) if stored else None
        notes = dict(_theirs(outcome.writes)) if outcome else {}
        return Notes(notes.get("answers", {}), notes.get("used", ()), notes.get("reported", False))

    def _read(self, ns: str, checkpoint_id: str) -> StoredCheckpoint | None:
        """Its neighbours are read with it, since they share most of a chain of deltas."""
        ids = self._ids.get(ns, [])
        if (ns, checkpoint_id) not in self._page and checkpoint_id in ids:
            start = ids.index(checkpoint_id) // _PAGE * _PAGE
            near = ids[start : start + _PAGE]
            page = run_without_loop(self._reader.read(Span(ns, near[0], near[-1])))
            self._page = {(ns, stored.checkpoint.id): stored for stored in page}
        return self._page.get((ns, checkpoint_id))

    def _as_tuple(self, stored: StoredCheckpoint) -> lg.CheckpointTuple:
        point = stored.checkpoint
        values = {name: restored(stored.value(name)) for name in stored.names()}
        (header, metadata), labels = values.pop(_HEADER), values.pop(_LABELS)
        if sends := stored.sends():
            values[TASKS] = [send for _, send in _theirs((SENDS, send) for send in sends)]
        return lg.CheckpointTuple(
            self._config(stored.ns, point.id),
            cast(lg.Checkpoint, header | {"id": point.id, "channel_values": values}),
            labels | metadata,
            self._config(stored.ns, point.parent_id) if point.parent_id else None,
            _pending_writes(stored),
        )

    def _config(self, ns: str, checkpoint_id: str) -> RunnableConfig:
        address = {"checkpoint_ns": ns, "checkpoint_id": checkpoint_id}
        return {"configurable": {"thread_id": self._reader.thread_id, **address}}


def _pending_writes(stored: StoredCheckpoint) -> list[lg.PendingWrite]:
    """In the order in which LangGraph applies them."""
    tasks = {task_id: _theirs(outcome.writes) for task_id, outcome in stored.outcomes().items()}
    tasks.pop(_NOTES, None)
    order = sorted(tasks, key=lambda task_id: (tasks[task_id][0][1], task_id))
    return [(task_id, *write) for task_id in order for write in tasks[task_id][1:]]


def _theirs(writes: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    return [
        (TASKS, Send(value.node, restored(value.arg), timeout=value.timeout))
        if name == SENDS
        else (name, restored(value))
        for name, value in writes
    ]
