"""Functions that act on the node from which they are called."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from stepwire.constants import Config
from stepwire.pregel.scope import CURRENT, Scope

if TYPE_CHECKING:
    from stepwire.runtime import Runtime, StreamWriter
    from stepwire.store import BaseStore


def current_scope(what: str) -> Scope:
    scope = CURRENT.get()
    if scope is None:
        raise RuntimeError(
            f"Called {what} outside of a runnable context: call it from a node, an entrypoint or "
            "a task. On a thread of your own, run it in contextvars.copy_context()."
        )
    return scope


def interrupt(value: Any, *, response_schema: Any = None) -> Any:
    """Pause the run with a question, and return the answer once the run is resumed with one.

    The node then runs again from its start, so what it does before asking must be safe to repeat.
    """
    return current_scope("interrupt()").interrupt(value, response_schema)


def get_config() -> Config:
    return current_scope("get_config()").config


def get_runtime(context_schema: Any = None) -> Runtime[Any]:
    return current_scope("get_runtime()").runtime


def get_stream_writer() -> StreamWriter:
    """A function that sends its argument to the run's `custom` stream."""
    return current_scope("get_stream_writer()").writer


def get_store() -> BaseStore | None:
    return current_scope("get_store()").run.store
