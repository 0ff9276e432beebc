"""What LangGraph's pending writes say of each task of a step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME

from stepwire import Interrupt
from stepwire.constants import Write
from stepwire_langgraph import private
from stepwire_langgraph.values import our_writes


@dataclass
class TaskWrites:
    """All that a task has left, from every time that it ran. Their order is not stored."""

    results: list[Write] = field(default_factory=list)
    is_done: bool = False
    error: str | None = None
    was_handed_over: bool = False
    """To its error handler."""
    shown: Sequence[Interrupt] = ()
    """The questions at which it last paused: its own, or those of its calls and subgraphs."""
    answers: Sequence[Any] = ()
    """To its own questions, in the order asked."""


def writes_by_task(saved: CheckpointTuple) -> dict[str, TaskWrites]:
    tasks: dict[str, TaskWrites] = defaultdict(TaskWrites)
    for task_id, name, value in saved.pending_writes or ():
        task = tasks[task_id]
        if name == ERROR:
            task.error = repr(value) if isinstance(value, BaseException) else str(value)
        elif name == INTERRUPT:
            task.shown = list({item.id: _our_interrupt(item) for item in _as_list(value)}.values())
        elif name == RESUME:
            task.answers = _as_list(value)
        elif name == private.ERROR_SOURCE_NODE:
            task.was_handed_over = True
        else:
            task.is_done = True
            task.results += our_writes([(name, value)]) if name != private.NO_WRITES else ()
    return dict(tasks)


def _as_list(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _our_interrupt(theirs: Any) -> Interrupt:
    return Interrupt(theirs.value, theirs.id, response_schema=theirs.response_schema)
