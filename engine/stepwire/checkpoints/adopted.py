"""The ids of a step that LangGraph planned, and that was imported since.

The invariant: its tasks and questions keep the ids that they had. Clients hold those, and the
namespaces of subgraphs are named after them.

The import gives the ids that it could work out. It can't for a `@task` call, whose id depends on a
function's name that LangGraph doesn't store. Such a task's outcome is stored under its id, and is
recognised when the call is made again and that id is derived.
"""

from __future__ import annotations

from collections.abc import Container
from hashlib import sha1
from typing import Any, NamedTuple
from uuid import UUID

from stepwire.constants import NS_SEPARATOR


class Adopted(NamedTuple):
    """The fields' order is stored."""

    checkpoint_id: str
    """The imported checkpoint. A fork or an edit may have taken its step over."""
    created_at: str
    ns: str
    step: int
    version: int
    """That of LangGraph's checkpoint format."""
    tasks: dict[str, str]
    """Their ids, by slot."""
    questions: dict[str, str]
    """By the ids that the engine would give them: the id that a task showed in that question's
    place, or the same id again for one that was answered before."""

    def task_id(self, ns: str, node: str, *origin: str) -> str:
        """That of a task within `ns`. `origin` says what triggered, sent or called it."""
        place = f"{ns}{NS_SEPARATOR}{node}" if ns else node
        text = "".join((place, str(self.step), node, *origin))
        data = UUID(self.checkpoint_id).bytes + text.encode()
        if self.version == 1:
            return str(UUID(bytes=sha1(data, usedforsecurity=False).digest()[:16]))
        return str(UUID(bytes=_digest(data)))

    def question_id(self, own: str, task_ns: str, number: int, answered: Container[str]) -> str:
        """That of a task's question, to which the engine would give the id `own`.

        A task also shows the questions of its calls, so a shown id counts only if it is the task's.
        """
        theirs, shown = shown_id(task_ns, number), self.questions.get(own)
        if shown == own:
            return own
        if shown == shown_id(task_ns, 0):  # Older versions gave that id to every question.
            theirs = shown
        return own if own in answered and theirs not in answered else theirs


def shown_id(task_ns: str, number: int) -> str:
    """The id that LangGraph gives to a task's question."""
    return _digest((f"{task_ns}{NS_SEPARATOR}{number}" if number else task_ns).encode()).hex()


def path_text(path: Any) -> str:
    """A caller's path, as it enters the ids of its calls."""
    if isinstance(path, tuple):
        return "~" + ", ".join(map(path_text, path))
    return format(path, "010d") if isinstance(path, int) else str(path)


def _digest(data: bytes) -> bytes:
    from xxhash import xxh3_128_digest  # Few threads need it, and every start would pay.

    return xxh3_128_digest(data)
