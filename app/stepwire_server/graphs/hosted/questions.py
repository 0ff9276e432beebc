"""Keeps a question open across an edit of the state.

After an edit LangGraph shows no interrupt, yet gives the next answer to whichever comes first. We
take answers only to open questions, so the question is recorded again, as the node would ask it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from langgraph import types as lg
from langgraph.checkpoint.serde.types import INTERRUPT

from stepwire import PregelTask
from stepwire_server.graphs.hosted.checkpoint_format import Write


def asked_again(
    before: Iterable[PregelTask], after: Iterable[lg.PregelTask]
) -> Iterator[tuple[str, Write]]:
    """Each with the id of the task that takes over from the one that asked.

    That task starts over. So only a node's own first question, known by its id, is still next.
    """
    asking = {(task.name, task.path): task for task in before if task.result is None}
    for task in after:
        if (old := asking.get((task.name, task.path))) and len(old.interrupts) == 1:
            (asked,) = old.interrupts
            first, again = (
                lg.Interrupt.from_ns(
                    asked.value, f"{task.name}:{task_id}", response_schema=asked.response_schema
                )
                for task_id in (old.id, task.id)
            )
            if asked.id == first.id:
                yield task.id, (INTERRUPT, [again])
