"""Tells tracers, and listeners to the `lifecycle` of subgraphs, when a run starts and ends."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any, TypeAlias

from stepwire.pregel.attempts import langchain_bridge
from stepwire.pregel.context import RunContext
from stepwire.pregel.driver import Driver
from stepwire.pregel.stream_queue import StreamQueue
from stepwire.scheduling import in_copied_context
from stepwire.signals import GraphDrained, GraphInterrupt, ParentCommand

Observer: TypeAlias = Callable[[Driver, Any], AbstractAsyncContextManager[None]]
"""Given a run's driver and its input, it surrounds the run's execution."""


def new_driver(
    context: RunContext, input: Any, keys: str | Sequence[str], queue: StreamQueue | None = None
) -> Driver:
    """A run's driver, which is a bare `Driver` unless something observes the run."""
    observers: list[Observer] = []
    if "langchain_core" in sys.modules and (trace := langchain_bridge().graph_trace(context)):
        observers.append(lambda driver, input: trace.around(input, lambda: driver.result().values))
    if context.caller and "lifecycle" in context.caller.run.modes:
        observers.append(_report_lifecycle)
    dialect = context.graph.dialect
    if context.caller and dialect and (observer := dialect.observer(context)):
        observers.append(observer)
    if not observers:
        return Driver(context, input, keys, queue)
    driver = _ObservedDriver(context, input, keys, queue)
    driver.spans = [observe(driver, input) for observe in observers]
    return driver


class _ObservedDriver(Driver):
    spans: Sequence[AbstractAsyncContextManager[None]] = ()

    async def _drive(self) -> None:
        # A span ends in the context in which it began, whichever thread or task reads the stream.
        await in_copied_context(self._drive_within_spans())

    async def _drive_within_spans(self) -> None:
        async with AsyncExitStack() as stack:
            for span in self.spans:
                await stack.enter_async_context(span)
            await super()._drive()


@asynccontextmanager
async def _report_lifecycle(driver: Driver, _: Any) -> AsyncIterator[None]:
    context = driver.context
    assert context.caller
    task = context.caller.task

    def report(event: str, **details: Any) -> None:
        context.emit(
            "lifecycle", {"event": event, "namespace": list(context.place.path), **details}
        )

    report("started", graph_name=task.node.name, trigger_call_id=task.id)
    try:
        yield
    except ParentCommand:
        report("completed")
        raise
    except (GraphInterrupt, GraphDrained) as signal:
        report("drained" if isinstance(signal, GraphDrained) else "interrupted")
        raise
    except BaseException as error:
        report("failed", error=str(error))
        raise
    report("completed")
