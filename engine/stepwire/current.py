"""Functions that act on the node from which they are called."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from stepwire.constants import Config
from stepwire.pregel.task_attempt import CURRENT, TaskAttempt

if TYPE_CHECKING:
    from stepwire.runtime import Runtime, StreamWriter
    from stepwire.store import BaseStore


def current_attempt(what: str) -> TaskAttempt:
    attempt = CURRENT.get()
    if attempt is None:
        raise RuntimeError(
            f"Called {what} outside of a runnable context: call it from a node, an entrypoint or "
            "a task. On a thread of your own, run it in contextvars.copy_context()."
        )
    return attempt


def interrupt(value: Any, *, response_schema: Any = None) -> Any:
    """Pause the run with a question, and return the answer once the run is resumed with one.

    The node then runs again from its start, so what it does before asking must be safe to repeat.
    """
    return current_attempt("interrupt()").interrupt(value, response_schema)


def get_config() -> Config:
    return current_attempt("get_config()").config


def get_runtime(context_schema: Any = None) -> Runtime[Any]:
    return current_attempt("get_runtime()").runtime


def get_stream_writer() -> StreamWriter:
    """A function that sends its argument to the run's `custom` stream."""
    return current_attempt("get_stream_writer()").writer


def get_store() -> BaseStore | None:
    return current_attempt("get_store()").run.resources.store
