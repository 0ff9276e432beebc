"""LangGraph's checkpoints and writes in the engine's stored format, which keeps them as deltas.

Each channel is a value of the engine's state, beside two of our own. A task's writes are one
record, which grows as LangGraph adds to it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeAlias, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint import base as lg
from langgraph.checkpoint.serde.types import ERROR
from langgraph.constants import TASKS
from langgraph.types import Send as LangGraphSend

from stepwire import MISSING, CodecError, Record, Send
from stepwire.hosting import (
    SENDS,
    Checkpoint,
    Journal,
    Outcome,
    StoredCheckpoint,
    ThreadReader,
)
from stepwire_server.graphs.hosted.values import restored, storable

Write: TypeAlias = tuple[str, Any]
Prepare: TypeAlias = Callable[[Any], Any]

RESUME_MARKS = "notes"
"""The stored id of the task whose writes are our `ResumeMarks`. LangGraph never sees them."""

_HEADER = "__header__"
_LABELS = "__labels__"
_PATH = "__path__"
_NOT_CHANNELS = frozenset({_HEADER, _LABELS})


class CheckpointWriter:
    """Stands at one checkpoint of a namespace, and adds to it writes and the next checkpoint."""

    def __init__(self, reader: ThreadReader, ns: str, stored: StoredCheckpoint | None) -> None:
        self.id = stored.checkpoint.id if stored else ""
        self.journal = Journal(reader, ns, stored)
        self._stored = stored
        self._channels = set(stored.names()) - _NOT_CHANNELS if stored else set()
        self._versions = header_of(stored)[0].get("channel_versions", {}) if stored else {}

    @cached_property
    def tasks(self) -> dict[str, list[Write]]:
        return tasks_of(self._stored) if self._stored else {}

    def advance(
        self, checkpoint: lg.Checkpoint, metadata: lg.CheckpointMetadata, labels: dict[str, Any]
    ) -> list[Record]:
        header: dict[str, Any] = dict(checkpoint)
        checkpoint_id, channels = header.pop("id"), header.pop("channel_values")
        versions = checkpoint["channel_versions"]
        # Versions only tell what changed within a run: an edit may start from another branch.
        in_a_run = metadata.get("source") in ("input", "loop")
        known = self._channels if in_a_run else ()
        values = {
            name: value
            for name, value in channels.items()
            if name not in known or versions.get(name) != self._versions.get(name)
        }
        values |= dict.fromkeys(self._channels - channels.keys(), MISSING)
        values[_HEADER], values[_LABELS] = [header, metadata], labels
        sends = channels.get(TASKS) or []
        if sends and all(isinstance(send, LangGraphSend) for send in sends):
            values[TASKS] = []
        else:
            sends = []
        point = Checkpoint(checkpoint_id, None, 0, "loop", [], [], checkpoint_id, checkpoint_id)
        try:
            self._checkpoint(point, values, sends, _as_it_is)
        except CodecError:
            self._checkpoint(point, values, sends, storable)
        self.id, self._channels, self._versions = checkpoint_id, set(channels), dict(versions)
        self.tasks, self._stored = {}, None
        return self.journal.take()

    def add(self, task_id: str, path: str, writes: Sequence[Write]) -> Record:
        """The task's record, with these writes merged into those that it had."""
        earlier = self.tasks.get(task_id, [])[1:]
        both = (*earlier, *writes)
        special = {name: value for name, value in both if name in lg.WRITES_IDX_MAP}
        kept, added = _results(earlier), _results(writes)
        return self.replace(task_id, [(_PATH, path), *special.items(), *kept, *added[len(kept) :]])

    def replace(self, task_id: str, writes: list[Write]) -> Record:
        try:
            record = self.journal.outcome(task_id, Outcome("done", _ours(writes, _as_it_is)))
        except CodecError:
            record = self.journal.outcome(task_id, Outcome("done", _ours(writes, storable)))
        self.tasks[task_id] = writes
        return record

    def _checkpoint(
        self, point: Checkpoint, values: dict[str, Any], sends: list[Any], prepare: Prepare
    ) -> None:
        channels = {name: prepare(value) for name, value in values.items()}
        self.journal.checkpoint(point, channels, [_our_send(send, prepare) for send in sends])


def header_of(stored: StoredCheckpoint) -> tuple[dict[str, Any], dict[str, Any]]:
    """The checkpoint less its id and values, and LangGraph's own part of its metadata."""
    header, metadata = restored(stored.value(_HEADER))
    return header, metadata


def metadata_of(stored: StoredCheckpoint) -> dict[str, Any]:
    labels: dict[str, Any] = restored(stored.value(_LABELS))
    return labels | header_of(stored)[1]


def value_of(stored: StoredCheckpoint, channel: str) -> Any:
    if channel == TASKS and (sends := stored.sends()):
        return [send for _, send in _theirs((SENDS, send) for send in sends)]
    return restored(stored.value(channel))


def tasks_of(stored: StoredCheckpoint) -> dict[str, list[Write]]:
    return {task_id: _theirs(outcome.writes) for task_id, outcome in stored.outcomes().items()}


def pending_writes(stored: StoredCheckpoint) -> list[lg.PendingWrite]:
    """In the order in which LangGraph applies them."""
    tasks = tasks_of(stored)
    tasks.pop(RESUME_MARKS, None)
    order = sorted(tasks, key=lambda task_id: lg.writes_sort_key(tasks[task_id][0][1], task_id))
    return [(task_id, *write) for task_id in order for write in tasks[task_id][1:]]


def as_tuple(thread_id: str, stored: StoredCheckpoint) -> lg.CheckpointTuple:
    checkpoint_id, parent = stored.checkpoint.id, stored.checkpoint.parent_id
    values = {name: value_of(stored, name) for name in stored.names() if name not in _NOT_CHANNELS}
    checkpoint = header_of(stored)[0] | {"id": checkpoint_id, "channel_values": values}
    return lg.CheckpointTuple(
        config_of(thread_id, stored.ns, checkpoint_id),
        cast(lg.Checkpoint, checkpoint),
        cast(lg.CheckpointMetadata, metadata_of(stored)),
        config_of(thread_id, stored.ns, parent) if parent else None,
        pending_writes(stored),
    )


def config_of(thread_id: str, ns: str, checkpoint_id: str) -> RunnableConfig:
    address = {"thread_id": thread_id, "checkpoint_ns": ns, "checkpoint_id": checkpoint_id}
    return {"configurable": address}


def _results(writes: Iterable[Write]) -> list[Write]:
    return [write for write in writes if write[0] not in lg.WRITES_IDX_MAP]


def _as_it_is(value: Any) -> Any:
    return value


def _our_send(send: LangGraphSend, prepare: Prepare) -> Send:
    return Send(send.node, prepare(send.arg), timeout=cast(Any, send.timeout))


def _ours(writes: Iterable[Write], prepare: Prepare) -> list[Write]:
    # LangGraph reads a task's error back as its `repr`, which is what a task's state shows.
    writes = [
        (name, repr(value) if name == ERROR and isinstance(value, BaseException) else value)
        for name, value in writes
    ]
    return [
        (SENDS, _our_send(value, prepare))
        if name == TASKS and isinstance(value, LangGraphSend)
        else (name, prepare(value))
        for name, value in writes
    ]


def _theirs(writes: Iterable[Write]) -> list[Write]:
    return [
        (TASKS, LangGraphSend(value.node, restored(value.arg), timeout=value.timeout))
        if name == SENDS
        else (name, restored(value))
        for name, value in writes
    ]
