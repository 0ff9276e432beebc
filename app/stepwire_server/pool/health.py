"""Tells whether an executor is frozen, too large or blocked."""

from __future__ import annotations

from typing import Literal, NamedTuple

from stepwire_server.pool.child import FROZEN_SECONDS, Child
from stepwire_server.settings import Settings


class Ailment(NamedTuple):
    cause: str
    """As in "The executor was frozen"."""
    remedy: Literal["kill", "retire_or_kill", "retire"]
    will_repeat: bool = True
    """Whether one of its runs has surely caused it."""


def diagnose(child: Child, settings: Settings) -> Ailment | None:
    connection = child.connection
    memory_limit, timeout = settings.executor_memory_bytes, settings.executor_timeout_seconds
    if connection.silent_seconds > FROZEN_SECONDS and child.is_frozen():
        return Ailment("was frozen", "kill", will_repeat=False)
    if memory_limit and connection.has_worked and child.memory() > memory_limit:
        return Ailment(f"used more than {memory_limit} bytes of memory", "retire_or_kill")
    if connection.silent_seconds <= timeout:
        return None
    # A run that holds up only itself may take as long as it likes. One that has not begun can't be
    # what blocks the executor.
    begun = [handle for handle in connection.handles.values() if handle.has_begun]
    is_one_runs_doing = len(begun) == len(connection.handles) == 1
    cause = f"was blocked for more than {timeout:g} s"
    return Ailment(cause, "retire" if is_one_runs_doing else "kill")
