"""Tells a watchdog what the engine's threads are busy with."""

from __future__ import annotations

from time import monotonic
from types import FrameType

from stepwire.pregel.task_attempt import TaskAttempt
from stepwire.scheduling.schedulers import ABANDONED_CALLS


def running_node(frame: FrameType | None) -> str | None:
    """The innermost node that `frame` is inside. Safe to call from another thread."""
    while frame is not None:
        if frame.f_globals.get("__package__") == "stepwire.pregel":
            attempt = frame.f_locals.get("attempt")
            if isinstance(attempt, TaskAttempt):
                return attempt.task.node.name
        frame = frame.f_back
    return None


def longest_abandoned_call() -> float:
    """For how many seconds any sync node has been running on since it was cancelled."""
    now = monotonic()
    return now - min(ABANDONED_CALLS.copy().values(), default=now)
