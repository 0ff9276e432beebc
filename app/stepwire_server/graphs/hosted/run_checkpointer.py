"""The checkpointer of one run: it stores the run's input once, and uses each answer once.

A run that has stored anything is recovered without its request, but LangGraph stores an update in
a write of its own, and an answer only when its task ends. So all is held back until a task has
made progress, and stored as one write, with the answers in a note on the root's checkpoint. An
answer leaves that note in the write that uses it: given it again, LangGraph would hand it to the
node's next question.
"""

from __future__ import annotations

import builtins
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from threading import get_ident
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint import base as lg
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME
from langgraph.errors import is_invalid_resume

from stepwire import BaseCheckpointSaver, Durability, Record
from stepwire.hosting import AsyncioScheduler, Scheduler, StoredCheckpoint
from stepwire_server.graphs.hosted.checkpointer import Checkpointer, TaskWrites
from stepwire_server.graphs.hosted.outbox import Namespace
from stepwire_server.graphs.hosted.tips import NOTES, Tip, Write, tasks_of

_BLOCKING_PATIENCE = 2
"""In seconds. The event loop that would store a write may be waiting for the one who made it."""


@dataclass
class Notes:
    """What we know of a checkpoint, and LangGraph doesn't."""

    answers: dict[str, Any] = field(default_factory=dict)
    """Given but not yet used, by interrupt id."""
    used: list[str] = field(default_factory=list)
    reported: bool = False
    """Whether a caller was told of the breakpoint here."""

    @classmethod
    def of(cls, stored: StoredCheckpoint | None) -> Self:
        return cls(**dict(tasks_of(stored).get(NOTES, ()))) if stored else cls()

    @property
    def answered(self) -> set[str]:
        return {*self.answers, *self.used}


class RunCheckpointer(Checkpointer):
    def __init__(self, saver: BaseCheckpointSaver, thread_id: str, durability: Durability) -> None:
        super().__init__(saver)
        self.outbox.hold()
        self.keeps_holding = durability == "exit"
        self.progressed = False
        self.awaits_fork = False
        """Whether the run starts from a past checkpoint, and has not branched off it yet."""
        self._root = Namespace(thread_id)
        self._durability = durability
        self._notes = Notes()
        self._previous: Future[None] | None = None
        self._loop_thread, self._loop_is_held = get_ident(), False

    def get_tuple(self, config: RunnableConfig) -> lg.CheckpointTuple | None:
        self._loop_is_held |= get_ident() == self._loop_thread
        return super().get_tuple(config)

    def give(self, head: StoredCheckpoint, answers: Mapping[str, Any]) -> dict[str, Any]:
        """Add answers to those that the root's checkpoint holds unused, and return them all."""
        self._notes = notes = Notes.of(head)
        if answers:
            notes.answers |= answers
            self.annotate(head, notes)
        return dict(notes.answers)

    def annotate(self, stored: StoredCheckpoint, notes: Notes) -> None:
        ns = self._root._replace(name=stored.ns)
        with self._lock:
            self._save(ns, [_noted(self._tip_at(ns, stored), notes)])

    async def close(self, *, failed: bool) -> None:
        """Store what is held, unless the run `failed` on its input: then it changes nothing."""
        with self._lock:
            if failed and not self.progressed:
                return
            self.outbox.release()
            if tip := self._tips.get(self._root):
                tip.journal.remember()
        await AsyncioScheduler().resolve(self.outbox.receipt)

    def _records_of(self, tip: Tip, task: TaskWrites) -> builtins.list[Record]:
        earlier = tip.tasks.get(task.task_id, ())
        records = super()._records_of(tip, task)
        now = dict(task.writes)
        refused = isinstance(now.get(ERROR), BaseException) and is_invalid_resume(now[ERROR])
        # The input's own writes come without a path.
        self.progressed |= bool(task.path) and not refused
        if earlier and (given := self._given(earlier)):
            used = len(now.get(RESUME, ())) > len(dict(earlier).get(RESUME, ()))
            if used or refused:
                self._notes.used += given if used else ()
                for own in given:
                    del self._notes.answers[own]
                root = self._tip(self._root)
                assert root
                self._latest.pop(self._root, None)
                records.insert(0, _noted(root, self._notes))
        return records

    def _given(self, writes: Sequence[Write]) -> builtins.list[str]:
        asked = dict(writes).get(INTERRUPT, ())
        return [interrupt.id for interrupt in asked if interrupt.id in self._notes.answers]

    def _move_on(self, ns: Namespace, tip: Tip) -> None:
        super()._move_on(ns, tip)
        if ns == self._root:
            self.awaits_fork, self._notes = False, Notes()

    def _save(self, ns: Namespace, records: Sequence[Record]) -> None:
        super()._save(ns, records)
        if self.progressed and not (self.keeps_holding or self.awaits_fork):
            self.outbox.release()

    async def _pace(self, scheduler: Scheduler, receipt: Future[None] | None) -> None:
        """LangGraph waits for this before its next step, so `async` gets one step ahead."""
        if self._durability != "sync":
            receipt, self._previous = self._previous, receipt
        if not scheduler.blocking:
            await scheduler.resolve(receipt)
        elif receipt and not self._loop_is_held:
            wait([receipt], _BLOCKING_PATIENCE)


def _noted(tip: Tip, notes: Notes) -> Record:
    return tip.replace(NOTES, list(vars(notes).items()))
