"""Says whose fault an error is, and makes a failed node's traceback start at the node."""

from __future__ import annotations

from types import TracebackType
from typing import TypeVar

E = TypeVar("E", bound=BaseException)

_ENGINE = __file__.removesuffix("tracebacks.py")
_NOTE = "During task with name "
_FAILED_NODE = "__stepwire_node__"
_REFUSAL = "__stepwire_refusal__"


def blame(error: BaseException, node: str, task_id: str) -> None:
    """Record the task in which an error arose. Each graph on its way out adds its own."""
    error.add_note(f"{_NOTE}{node!r} and id {task_id!r}")
    vars(error).setdefault(_FAILED_NODE, node)


def failed_node(error: BaseException) -> str | None:
    """The innermost node that raised this error, if a node did."""
    return vars(error).get(_FAILED_NODE)


def refusal(error: E) -> E:
    """Mark an error as a graph's answer to what it was given, and so as no bug of the engine."""
    vars(error)[_REFUSAL] = True
    return error


def is_refusal(error: BaseException) -> bool:
    """Whether a reducer, a router or a validator raised it, or a check of a call's arguments."""
    return _REFUSAL in vars(error)


def trim_traceback(error: BaseException) -> None:
    """Drop the engine's frames from a node's error. A bare `raise` after this adds none back."""
    if failed_node(error) is None:
        return
    kept = []
    entry = error.__traceback__
    while entry is not None:
        if not entry.tb_frame.f_code.co_filename.startswith(_ENGINE):
            kept.append(entry)
        entry = entry.tb_next
    for outer in reversed(kept):
        entry = TracebackType(entry, outer.tb_frame, outer.tb_lasti, outer.tb_lineno)
    error.__traceback__ = entry
