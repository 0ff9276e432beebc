"""Errors and signals as they pass between the engine and code that was written for LangGraph.

That code catches LangGraph's classes: a `ToolNode` lets only its own signals through. So what the
engine raises into it is an instance of both classes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from langgraph import errors as lg
from langgraph.types import Interrupt as TheirInterrupt
from langgraph.types import RetryPolicy as TheirRetryPolicy

import stepwire
from stepwire import (
    GraphBubbleUp,
    GraphChangedError,
    GraphDrained,
    GraphInterrupt,
    Interrupt,
    ParentCommand,
    RetryPolicy,
    is_invalid_resume,
)
from stepwire_langgraph import private
from stepwire_langgraph.values import our_command, their_command

E = TypeVar("E", bound=BaseException)

_NAMESAKES = (
    "EmptyInputError GraphDrained GraphInterrupt GraphRecursionError InvalidUpdateError "
    "NodeCancelledError NodeTimeoutError ParentCommand"
)
_THEIRS: dict[type, type] = {
    getattr(stepwire, name): getattr(lg, name) for name in _NAMESAKES.split() if hasattr(lg, name)
}
# As a signal, it isn't turned into a tool's result, which would let the run end in success.
_THEIRS[GraphChangedError] = lg.GraphBubbleUp


def for_langgraph(error: E) -> E:
    if is_invalid_resume(error):
        setattr(error, private.INVALID_RESUME, True)
    cls: type = type(error)
    if cls not in _THEIRS:
        return error
    twin: E = Exception.__new__(_both(cls))
    vars(twin).update(vars(error))
    twin.args, twin.__cause__ = error.args, error.__cause__
    if isinstance(error, GraphInterrupt):
        twin.args = (tuple(map(their_interrupt, error.interrupts)),)
    elif isinstance(error, ParentCommand):
        twin.args = (their_command(error.command),)
    return twin.with_traceback(error.__traceback__)


@contextmanager
def raising_for_langgraph() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if (twin := for_langgraph(error)) is error:
            raise
        raise twin from error.__cause__


def our_signal(signal: lg.GraphBubbleUp) -> Exception:
    """A signal that a node raised itself, as `RemoteGraph` and `NodeInterrupt` do."""
    if isinstance(signal, GraphBubbleUp):
        return signal
    if isinstance(signal, lg.GraphInterrupt):
        return GraphInterrupt([our_interrupt(item) for item in signal.args[0]])
    if isinstance(signal, lg.ParentCommand):
        return ParentCommand(our_command(signal.args[0]))
    return GraphDrained(signal.reason) if isinstance(signal, private.GraphDrained) else signal


def our_interrupt(item: TheirInterrupt[Any]) -> Interrupt:
    return Interrupt(item.value, item.id, response_schema=private.setting(item, "response_schema"))


def our_retries(policies: Iterable[TheirRetryPolicy] | None) -> tuple[RetryPolicy, ...]:
    def converted(policy: RetryPolicy) -> RetryPolicy:
        return policy._replace(retry_on=lambda error: policy.covers(for_langgraph(error)))

    listed: Any = [policies] if isinstance(policies, TheirRetryPolicy) else policies
    return tuple(converted(RetryPolicy(*policy)) for policy in listed or ())


def their_interrupt(item: Interrupt) -> TheirInterrupt[Any]:
    theirs: TheirInterrupt[Any] = private.make(
        TheirInterrupt, value=item.value, id=item.id, response_schema=item.response_schema
    )
    return theirs


@cache
def _both(ours: type) -> Any:
    return type(ours.__name__, (ours, _THEIRS[ours]), {"__module__": ours.__module__})
