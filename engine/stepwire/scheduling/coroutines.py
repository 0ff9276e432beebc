"""Ways to step a coroutine by hand."""

from __future__ import annotations

import asyncio
import inspect
import types
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from contextvars import Context, copy_context
from typing import Any, TypeVar

from stepwire.tracebacks import trim_traceback

T = TypeVar("T")

_TO_READER = object()
_NEEDS_A_LOOP = "A blocking call reached code that needs an event loop."


def run_without_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that waits only through the blocking scheduler."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    coroutine.close()
    raise RuntimeError(_NEEDS_A_LOOP)


def iterate(items: AsyncGenerator[T]) -> Generator[T]:
    """The items of an async generator that waits only through the blocking scheduler."""
    try:
        while True:
            yield run_without_loop(items.asend(None))
    except StopAsyncIteration:
        return
    except Exception as error:
        trim_traceback(error)
        raise
    finally:
        run_without_loop(items.aclose())


@types.coroutine
def yield_to_reader() -> Generator[Any, Any, None]:
    """Hand control to whoever advances this coroutine with `to_next_yield`."""
    yield _TO_READER


def to_next_yield(coroutine: Coroutine[Any, Any, None]) -> Awaitable[bool]:
    """Await a coroutine as far as its next `yield_to_reader`. False if it has ended instead."""
    return _advance(coroutine, coroutine.send, None)


def reaches_yield(coroutine: Coroutine[Any, Any, None]) -> bool:
    """`to_next_yield`, for a coroutine that waits only through the blocking scheduler."""
    try:
        if coroutine.send(None) is _TO_READER:
            return True
    except StopIteration:
        return False
    coroutine.close()
    raise RuntimeError(_NEEDS_A_LOOP)


async def abandon(coroutine: Coroutine[Any, Any, None]) -> None:
    """Cancel a coroutine that stands at a `yield_to_reader`, and wait for it to unwind."""
    if inspect.getcoroutinestate(coroutine) == inspect.CORO_SUSPENDED:
        cancellation = asyncio.CancelledError()
        try:
            await _advance(coroutine, coroutine.throw, cancellation)
        except asyncio.CancelledError as error:
            if error is not cancellation:
                raise


@types.coroutine
def _advance(
    coroutine: Coroutine[Any, Any, None], step: Callable[[Any], Any], message: Any
) -> Generator[Any, Any, bool]:
    while True:
        try:
            request = step(message)
        except StopIteration:
            return False
        if request is _TO_READER:
            return True
        try:
            step, message = coroutine.send, (yield request)
        except BaseException as error:
            step, message = coroutine.throw, error


@types.coroutine
def in_copied_context(
    coroutine: Coroutine[Any, Any, T], context: Context | None = None
) -> Generator[Any, Any, T]:
    """Await a coroutine in a copy of a context, as a task would, without the task."""
    run = (copy_context() if context is None else context.copy()).run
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
