"""Ways to step a coroutine by hand."""

from __future__ import annotations

import types
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from contextvars import copy_context
from typing import Any, TypeVar

from stepwire.tracebacks import trim_traceback

T = TypeVar("T")


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that waits only through the blocking scheduler."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    coroutine.close()
    raise RuntimeError("A blocking call reached code that needs an event loop.")


def iterate(items: AsyncGenerator[T]) -> Generator[T]:
    """The items of an async generator that waits only through the blocking scheduler."""
    try:
        while True:
            yield finish(items.asend(None))
    except StopAsyncIteration:
        return
    except Exception as error:
        trim_traceback(error)
        raise
    finally:
        finish(items.aclose())


@types.coroutine
def isolated(coroutine: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
    """Await a coroutine in a copy of the current context, as a task would, without the task."""
    run = copy_context().run
    step: Callable[[Any], Any] = coroutine.send
    message: Any = None
    while True:
        try:
            request = run(step, message)
        except StopIteration as stop:
            result: T = stop.value
            return result
        try:
            message = yield request
            step = coroutine.send
        except BaseException as error:
            step, message = coroutine.throw, error
