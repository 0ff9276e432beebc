"""Tells from a thread's stack which node it is running."""

from __future__ import annotations

from types import FrameType

from stepwire.pregel.task_attempt import TaskAttempt


def running_node(frame: FrameType | None) -> str | None:
    """The innermost node that `frame` is inside. Safe to call from another thread."""
    while frame is not None:
        if frame.f_globals.get("__package__") == "stepwire.pregel":
            attempt = frame.f_locals.get("attempt")
            if isinstance(attempt, TaskAttempt):
                return attempt.task.node.name
        frame = frame.f_back
    return None
