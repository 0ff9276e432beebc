"""One span of a trace, as LangChain's callback handlers are told of it.

Invariants:
- Each handler hears one start and one end. An inline handler hears both in the same context, so
  it can reset a context variable that it has set.
- A pause or a handoff is a failure to no handler. LangChain's tracers and event streams tell it
  from one by the exception's name, and are given it. Other handlers go by classes that are not
  ours, so for them the span ends normally, with the questions or the command as its output.

Take a node that calls `interrupt("Go?")`. LangSmith gets `on_chain_error(GraphInterrupt(…))`, and
Langfuse gets `on_chain_end({"__interrupt__": (Interrupt("Go?"),)})`.
"""

from __future__ import annotations

import asyncio
import inspect
import logging
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any
from uuid import UUID

from langchain_core.callbacks import AsyncCallbackManager, BaseCallbackHandler
from langchain_core.callbacks.manager import ahandle_event, handle_event
from langchain_core.tracers import BaseTracer

from stepwire.constants import INTERRUPT
from stepwire.policies import TracePolicy
from stepwire.signals import GraphBubbleUp, GraphInterrupt, ParentCommand

_logger = logging.getLogger("stepwire")


class Span:
    """It takes over `manager`, whose handlers, tags, metadata and parent are the span's."""

    def __init__(self, manager: Any, policy: TracePolicy | None = None) -> None:
        self._manager = manager
        self._handlers: list[Any] = manager.handlers
        self._policy = policy or TracePolicy()
        self._is_async = isinstance(manager, AsyncCallbackManager)
        self.streams = list(filter(_is_event_stream, self._handlers)) if self._is_async else []
        """The handlers that want output as it arises, as that of `astream_events` does."""
        manager.handlers = []

    async def start(self, name: str, input: Any, run_id: UUID | None = None) -> None:
        started = self._manager.on_chain_start(None, input, run_id, name=name)
        self._run = await started if inspect.isawaitable(started) else started
        for handlers, shown in self._views(input, self._policy.process_inputs):
            await self._tell(
                handlers, "on_chain_start", None, shown, name=name, metadata=self._run.metadata
            )

    def child_callbacks(self) -> Any:
        """A manager whose calls are reported under this span."""
        return self._run.get_child()

    async def stream(self, chunk: Any) -> None:
        for handler in self.streams:
            async for _ in handler.tap_output_aiter(self._run.run_id, _only(chunk)):
                pass

    async def end(self, output: Any) -> None:
        for handlers, shown in self._views(output, self._policy.process_outputs):
            await self._tell(handlers, "on_chain_end", shown)

    async def end_with(self, error: BaseException) -> None:
        failing = self._handlers
        if isinstance(error, GraphBubbleUp):
            failing = [item for item in failing if _is_tracer(item) or _is_event_stream(item)]
            others = [item for item in self._handlers if item not in failing]
            await self._tell(others, "on_chain_end", _output_of(error))
        await self._tell(failing, "on_chain_error", error)

    def _views(
        self, payload: Any, process: Callable[[Any], Any] | None
    ) -> list[tuple[list[Any], Any]]:
        """Who is shown what. A policy holds for tracers alone: other handlers act on payloads."""
        tracers = list(filter(_is_tracer, self._handlers)) if process else []
        if not (process and tracers):
            return [(self._handlers, payload)]
        try:
            recorded = process(payload)
        except Exception:
            _logger.exception("A trace policy failed, so the payload is recorded as it is.")
            recorded = payload
        others = [item for item in self._handlers if item not in tracers]
        return [(tracers, recorded), (others, payload)]

    async def _tell(
        self, handlers: Sequence[BaseCallbackHandler], event: str, *args: Any, **details: Any
    ) -> None:
        run = self._run
        details.update(run_id=run.run_id, parent_run_id=run.parent_run_id, tags=run.tags)
        if not self._is_async:
            handle_event(list(handlers), event, "ignore_chain", *args, **details)
            return
        # A shield has a context of its own, so only the handlers that aren't inline are behind it.
        if inline := [handler for handler in handlers if handler.run_inline]:
            await ahandle_event(inline, event, "ignore_chain", *args, **details)
        if others := [handler for handler in handlers if not handler.run_inline]:
            await asyncio.shield(ahandle_event(others, event, "ignore_chain", *args, **details))


def show_signals_to_langfuse() -> None:
    """Keep a pause from being an error in the spans that LangChain ends itself, as a tool's."""
    module = sys.modules.get("langfuse.langchain.CallbackHandler")
    if (signals := getattr(module, "CONTROL_FLOW_EXCEPTION_TYPES", None)) is not None:
        signals.add(GraphBubbleUp)


def _is_event_stream(handler: BaseCallbackHandler) -> bool:
    return hasattr(handler, "tap_output_aiter")


def _is_tracer(handler: BaseCallbackHandler) -> bool:
    return isinstance(handler, BaseTracer)


def _output_of(signal: GraphBubbleUp) -> Any:
    if isinstance(signal, GraphInterrupt):
        return {INTERRUPT: signal.interrupts}
    return signal.command if isinstance(signal, ParentCommand) else None


async def _only(chunk: Any) -> AsyncIterator[Any]:
    yield chunk
