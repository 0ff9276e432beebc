"""Wraps a method of LangGraph's in a function of the same kind.

Callers tell by inspection how to call a function: `RunnableLambda(graph.stream)` reads a generator
function to its end, but would return the generator of any other as its result.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing
from functools import wraps
from inspect import isasyncgenfunction, iscoroutinefunction, isgeneratorfunction
from typing import Any


def standing_for(original: Callable[..., Any], call: Callable[..., Any]) -> Callable[..., Any]:
    """`call` is a plain function that returns what `original` would: a generator, for example."""

    def generator(*args: Any, **options: Any) -> Generator[Any]:
        yield from call(*args, **options)

    async def async_generator(*args: Any, **options: Any) -> AsyncGenerator[Any]:
        async with aclosing(call(*args, **options)) as items:
            async for item in items:
                yield item

    async def coroutine(*args: Any, **options: Any) -> Any:
        return await call(*args, **options)

    if isgeneratorfunction(original):
        return wraps(original)(generator)
    if isasyncgenfunction(original):
        return wraps(original)(async_generator)
    return wraps(original)(coroutine if iscoroutinefunction(original) else call)
