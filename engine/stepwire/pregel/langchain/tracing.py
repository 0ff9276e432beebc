"""Reports a run to LangChain's callbacks as a tree of spans.

Invariants:
- A run is traced if LangChain has any handler for it: given, inherited or global.
- A graph's span holds one for each attempt at a node. That holds the node's models, tools,
  subgraphs and `@task`s, and then one for each of its routers.
- While a span is open, its callbacks are those of the attempt's config and of LangChain's context.

A node `agent` that fails once, then calls a model and is routed by `pick`, gives:

    LangGraph ─┬─ agent (failed)
               └─ agent ─┬─ ChatOpenAI
                         └─ pick
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeAlias, TypeVar, cast
from uuid import UUID

from langchain_core.callbacks import AsyncCallbackManager, BaseCallbackManager, CallbackManager
from langchain_core.globals import get_debug
from langchain_core.runnables import Runnable
from langchain_core.runnables.config import RunnableConfig, set_config_context
from langchain_core.tracers import context as tracing_context
from langsmith.utils import tracing_is_enabled

from stepwire.constants import Write
from stepwire.pregel.context import RunContext
from stepwire.pregel.langchain.config import ambient_callbacks
from stepwire.pregel.langchain.relays import relays_for, remove_relays
from stepwire.pregel.langchain.spans import Span, show_signals_to_langfuse
from stepwire.pregel.task_attempt import TaskAttempt, TaskConfig
from stepwire.scheduling import in_copied_context
from stepwire.spec.actions import Action, name_of

T = TypeVar("T")
Perform: TypeAlias = Callable[[TaskAttempt], Coroutine[Any, Any, list[Write]]]

GRAPH_TRACE: ContextVar[GraphTrace | None] = ContextVar("stepwire_trace", default=None)
"""The trace of the nearest traced run."""

_HIDDEN = "langsmith:hidden"


def graph_trace(run: RunContext) -> GraphTrace | None:
    """A run's trace, if it has callbacks of its own or of whatever called it."""
    given = _own_setting(run, "callbacks")
    inherited = ambient_callbacks()
    if not (given or inherited or _may_have_global_handlers()):
        return None
    is_manager = given is not None and not isinstance(given, list)
    manager = _configure(run, given if is_manager else inherited)
    for listed in ((run.graph.config or {}).get("callbacks"), given):
        for handler in listed if isinstance(listed, list) else ():
            manager.add_handler(handler, inherit=True)
    remove_relays(manager)
    return GraphTrace(run, manager) if manager.handlers else None


class GraphTrace:
    def __init__(self, run: RunContext, manager: Any) -> None:
        self.run = run
        manager.add_metadata(run.config.get("metadata", {}))
        if run.place.thread_id is not None:
            manager.add_metadata({"thread_id": run.place.thread_id})
        self._span = Span(manager)
        show_signals_to_langfuse()

    @asynccontextmanager
    async def around(self, input: Any, output: Callable[[], Any]) -> AsyncIterator[None]:
        """Surround the run, which must have a context of its own."""
        name = _own_setting(self.run, "run_name") or self.run.graph.name
        run_id = _own_setting(self.run, "run_id")
        await self._span.start(name, input, UUID(run_id) if isinstance(run_id, str) else run_id)
        GRAPH_TRACE.set(self)
        try:
            yield
        except BaseException as error:
            await self._span.end_with(error)
            raise
        await self._span.end(output())

    def callbacks(self) -> Any:
        """A manager whose calls are reported under the graph's span."""
        return self._span.child_callbacks()

    def task(self, attempt: TaskAttempt, perform: Perform) -> Awaitable[list[Write]]:
        inherited = attempt.task.is_call and ambient_callbacks()
        manager = _configure(self.run, inherited or self.callbacks())
        remove_relays(manager)
        return _TaskTrace(attempt).perform(manager, partial(perform, attempt))


class _TaskTrace:
    output: Any = None

    def __init__(self, attempt: TaskAttempt) -> None:
        self._attempt = attempt

    async def perform(
        self, manager: Any, work: Callable[[], Coroutine[Any, Any, list[Write]]]
    ) -> list[Write]:
        attempt, task = self._attempt, self._attempt.task
        node = task.node
        if node.hidden and not node.routers:
            return await self._with_callbacks(manager, work)
        manager.add_tags([f"graph:step:{task.step}"], inherit=False)
        manager.add_tags([_HIDDEN] if node.hidden else [])
        manager.add_metadata(attempt.metadata)
        attempt.trace, self._span = self, Span(manager, node.trace)
        await self._span.start(node.name, task.read())
        try:
            writes = await self._within(self._span, work)
        finally:
            attempt.trace = None
        await self._span.stream(self.output)
        await self._span.end(self.output)
        return writes

    def call(self, action: Action, arg: Any) -> Awaitable[Any]:
        """A Runnable is streamed if anyone wants its chunks."""
        if self._span.streams and isinstance(action.source, Runnable):
            return _joined(action.source.astream(arg, cast(RunnableConfig, self._attempt.config)))
        return self._attempt.call(action, arg)

    async def route(self, router: Action, state: Any) -> Any:
        async def choose() -> Any:
            return await self._attempt.call(router, state)

        if isinstance(router.source, Runnable):  # It reports itself.
            return await choose()
        span = Span(self._span.child_callbacks())
        name = name_of(router.source)
        await span.start(name if name and name != "<lambda>" else "Unnamed", state)
        choice = await self._within(span, choose)
        await span.end(choice)
        return choice

    async def _within(self, span: Span, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Do work under a span, which is ended if the work raises."""
        try:
            return await self._with_callbacks(span.child_callbacks(), work)
        except GeneratorExit:  # The task is being collected, and can wait for no handler.
            raise
        except BaseException as error:
            await span.end_with(error)
            raise

    async def _with_callbacks(self, manager: Any, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        attempt = self._attempt
        for relay in relays_for(attempt):
            manager.add_handler(relay, inherit=True)
        config = TaskConfig(attempt.config, callbacks=manager)
        config.attempt, attempt.config = attempt, config
        with set_config_context(cast(RunnableConfig, config)) as context:
            return await in_copied_context(work(), context)


def _own_setting(run: RunContext, key: str) -> Any:
    """A setting of the run's config, unless that only repeats its caller's."""
    value = run.config.get(key)
    return None if run.caller and value is run.caller.run.config.get(key) else value


def _may_have_global_handlers() -> bool:
    """Rules out most runs, at a third of the cost of configuring a manager for each."""
    if tracing_context.tracing_v2_callback_var.get() or tracing_is_enabled() or get_debug():
        return True
    if BaseCallbackManager([]).handlers:  # OpenInference and MLflow add theirs to every manager.
        return True
    # What `register_configure_hook` was given has no public name. Without it, no run is ruled out.
    hooks = getattr(tracing_context, "_configure_hooks", None)
    return hooks is None or any(hook[0].get() is not None or hook[3] for hook in hooks)


def _configure(run: RunContext, callbacks: Any) -> Any:
    """A new manager, with LangChain's global handlers beside these."""
    kind = CallbackManager if run.scheduler.blocking else AsyncCallbackManager
    return kind.configure(callbacks, inheritable_tags=run.config.get("tags"))


async def _joined(chunks: AsyncIterator[Any]) -> Any:
    """The sum of a Runnable's chunks, or the last of those that can't be added."""
    whole = None
    async for chunk in chunks:
        try:
            whole = chunk if whole is None else whole + chunk
        except TypeError:
            whole = chunk
    return whole
