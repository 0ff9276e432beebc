"""The checkpointer of one run: it stores the run's input once, and uses each answer once.

A run that has stored anything is recovered without its request, but LangGraph stores an update in
a write of its own, and an answer only when its task ends. So all is held back until a task has
made progress, and stored as one write, with the answers in the `ResumeMarks` of the root's
checkpoint. An answer leaves those marks in the write that uses it: given it again, LangGraph would
hand it to the node's next question.
"""

from __future__ import annotations

import builtins
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Self

from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME
from langgraph.errors import is_invalid_resume

from stepwire import BaseCheckpointSaver, Durability, Record
from stepwire.hosting import AsyncioScheduler, Scheduler, StoredCheckpoint
from stepwire_server.graphs.hosted.buffered_saver import Namespace
from stepwire_server.graphs.hosted.checkpoint_format import (
    RESUME_MARKS,
    CheckpointWriter,
    Write,
    tasks_of,
)
from stepwire_server.graphs.hosted.checkpointer import Checkpointer, TaskWrites


@dataclass
class ResumeMarks:
    """What we know of a checkpoint, and LangGraph doesn't. The fields' names are stored."""

    answers: dict[str, Any] = field(default_factory=dict)
    """Given but not yet used, by interrupt id."""
    used: list[str] = field(default_factory=list)
    reported: bool = False
    """Whether a caller was told of the breakpoint here."""

    @classmethod
    def of(cls, stored: StoredCheckpoint | None) -> Self:
        return cls(**dict(tasks_of(stored).get(RESUME_MARKS, ()))) if stored else cls()

    @property
    def answered(self) -> set[str]:
        return {*self.answers, *self.used}


class RunCheckpointer(Checkpointer):
    def __init__(self, saver: BaseCheckpointSaver, thread_id: str, durability: Durability) -> None:
        super().__init__(saver)
        self.buffer.hold()
        self.keeps_holding = durability == "exit"
        self.progressed = False
        self.awaits_fork = False
        """Whether the run starts from a past checkpoint, and has not branched off it yet."""
        self.awaits_input = False
        """Whether what is held prepares for new input, whose own checkpoint is yet to come."""
        self._root = Namespace(thread_id)
        self._durability = durability
        self._marks = ResumeMarks()
        self._previous: Future[None] | None = None

    def give(self, head: StoredCheckpoint, answers: Mapping[str, Any]) -> dict[str, Any]:
        """Add answers to those that the root's checkpoint holds unused, and return them all."""
        self._marks = marks = ResumeMarks.of(head)
        if answers:
            marks.answers |= answers
            self.save_marks(head, marks)
        return dict(marks.answers)

    def save_marks(self, stored: StoredCheckpoint, marks: ResumeMarks) -> None:
        ns = self._root._replace(name=stored.ns)
        with self._lock:
            self._save(ns, [_marks_record(self._writer_at(ns, stored), marks)])

    async def close(self, *, failed: bool) -> None:
        """Store what is held, unless the run `failed` on its input: then it changes nothing."""
        with self._lock:
            if self.awaits_input or (failed and not self.progressed):
                return
            self.buffer.release()
            if writer := self._writers.get(self._root):
                writer.journal.remember()
        await AsyncioScheduler().resolve(self.buffer.receipt)

    def _records_of(self, writer: CheckpointWriter, task: TaskWrites) -> builtins.list[Record]:
        earlier = writer.tasks.get(task.task_id, ())
        records = super()._records_of(writer, task)
        now = dict(task.writes)
        refused = isinstance(now.get(ERROR), BaseException) and is_invalid_resume(now[ERROR])
        # The input's own writes come without a path.
        self.progressed |= bool(task.path) and not refused
        if earlier and (given := self._given(earlier)):
            used = len(now.get(RESUME, ())) > len(dict(earlier).get(RESUME, ()))
            if used or refused:
                self._marks.used += given if used else ()
                for interrupt_id in given:
                    del self._marks.answers[interrupt_id]
                root = self._writer(self._root)
                assert root
                self._latest.pop(self._root, None)
                records.insert(0, _marks_record(root, self._marks))
        return records

    def _given(self, writes: Sequence[Write]) -> builtins.list[str]:
        asked = dict(writes).get(INTERRUPT, ())
        return [interrupt.id for interrupt in asked if interrupt.id in self._marks.answers]

    def _move_on(self, ns: Namespace, writer: CheckpointWriter) -> None:
        super()._move_on(ns, writer)
        if ns == self._root:
            self.awaits_fork = self.awaits_input = False
            self._marks = ResumeMarks()

    def _save(self, ns: Namespace, records: Sequence[Record]) -> None:
        super()._save(ns, records)
        if self.progressed and not (self.keeps_holding or self.awaits_fork or self.awaits_input):
            self.buffer.release()

    async def _pace(self, scheduler: Scheduler, receipt: Future[None] | None) -> None:
        """LangGraph waits for this before its next step, so `async` gets one step ahead."""
        if self._durability != "sync":
            receipt, self._previous = self._previous, receipt
        await scheduler.resolve(receipt)


def _marks_record(writer: CheckpointWriter, marks: ResumeMarks) -> Record:
    return writer.replace(RESUME_MARKS, list(vars(marks).items()))
