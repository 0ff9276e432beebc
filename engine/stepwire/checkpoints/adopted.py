"""The ids of a step that LangGraph planned, and that was imported since.

The invariant: its tasks and questions keep the ids that they had. Clients hold those, and the
namespaces of subgraphs are named after them.

The import gives the ids that it could work out. It can't for a `@task` call, whose id depends on a
function's name that LangGraph doesn't store. Such a task's outcome is stored under its id, and is
recognised when the call is made again and that id is derived.
"""

from __future__ import annotations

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
    """The ids under which they were shown, by those that the engine would give them."""

    def task_id(self, ns: str, node: str, *origin: str) -> str:
        """That of a task within `ns`. `origin` says what triggered, sent or called it."""
        place = f"{ns}{NS_SEPARATOR}{node}" if ns else node
        text = "".join((place, str(self.step), node, *origin))
        data = UUID(self.checkpoint_id).bytes + text.encode()
        if self.version == 1:
            return str(UUID(bytes=sha1(data, usedforsecurity=False).digest()[:16]))
        from xxhash import xxh3_128_digest  # Few threads need it, and every start would pay.

        return str(UUID(bytes=xxh3_128_digest(data)))


def path_text(path: Any) -> str:
    """A caller's path, as it enters the ids of its calls."""
    if isinstance(path, tuple):
        return "~" + ", ".join(map(path_text, path))
    return format(path, "010d") if isinstance(path, int) else str(path)
