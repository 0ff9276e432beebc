"""Lets a task call a graph that is not its subgraph, on LangGraph's loop.

Such a run has a thread and a checkpointer of its own. It inherits the task's callbacks, as it does
on LangGraph, but nothing that would lead its nodes to the task's attempt.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from contextlib import aclosing, closing, contextmanager
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.runnables.config import var_child_runnable_config

from stepwire.pregel.langchain.relays import remove_relays
from stepwire.pregel.task_attempt import TaskAttempt
from stepwire_langgraph import private
from stepwire_langgraph.callbacks import stream_handlers
from stepwire_langgraph.node_config import is_of_a_task, without_task

_END = object()


def stream_apart(
    stream: Callable[..., Any],
    attempt: TaskAttempt,
    graph: Any,
    input: Any,
    config: Any,
    **options: Any,
) -> Any:
    """Call LangGraph's `stream` or `astream`, which reads both `config` and LangChain's context."""
    handlers = list(stream_handlers(attempt))
    ambient = _detached(var_child_runnable_config.get(), handlers)
    events = stream(graph, input, _detached(config, handlers), **options)
    read: Any = _aread if isinstance(events, AsyncIterator) else _read
    return read(events, ambient)


def _detached(config: Any, handlers: list[BaseCallbackHandler]) -> Any:
    if config is None:
        return None
    detached = dict(config)
    if is_of_a_task(config):
        given = config["configurable"]
        detached["configurable"] = without_task(given) | {private.RUNTIME: given[private.RUNTIME]}
    if isinstance(config.get("callbacks"), BaseCallbackManager):
        detached["callbacks"] = manager = config["callbacks"].copy()
        remove_relays(manager)
        for handler in handlers:
            manager.add_handler(handler)
    return detached


def _read(events: Generator[Any], ambient: Any) -> Generator[Any]:
    with closing(events):
        with _as_context(ambient):
            first = next(events, _END)
        if first is not _END:
            yield first
            yield from events


async def _aread(events: AsyncGenerator[Any], ambient: Any) -> AsyncGenerator[Any]:
    async with aclosing(events):
        with _as_context(ambient):
            first = await anext(events, _END)
        if first is not _END:
            yield first
            async for event in events:
                yield event


@contextmanager
def _as_context(config: Any) -> Iterator[None]:
    """A run reads the context before its first event, and gives its nodes another."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)
