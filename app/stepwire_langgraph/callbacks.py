"""The callback handlers that are LangGraph's own: those of its streams, and of a graph's pauses."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler

from stepwire import Interrupt
from stepwire.pregel.context import RunContext
from stepwire.pregel.langchain.relays import Relay
from stepwire.pregel.langchain.tracing import GRAPH_TRACE
from stepwire.pregel.messages_mode import sent_ids
from stepwire.pregel.task_attempt import TaskAttempt
from stepwire_langgraph import private
from stepwire_langgraph.errors import their_interrupt


def relays(attempt: TaskAttempt) -> list[BaseCallbackHandler]:
    """A model streams if this graph or any above it streams messages or tools, heard or not."""
    run = attempt.run
    while run.modes.isdisjoint(("messages", "tools")):
        if run.caller is None:
            return []
        run = run.caller.run
    return [_PushedMessages(attempt)]


class _PushedMessages(Relay, private.StreamMessagesHandler):
    """`push_message` finds this among a task's handlers by its class, as does a model that would
    stream. It hears no callback."""

    ignore_agent = ignore_chain = ignore_chat_model = ignore_llm = True
    subgraphs = True

    def __init__(self, attempt: TaskAttempt) -> None:
        def push(_: object, message: Any, **__: Any) -> None:
            sent_ids(attempt.run).add(message.id)
            attempt.sender("messages")((message, attempt.metadata))

        setattr(self, private.EMIT_MESSAGE, push)


def stream_handlers(attempt: TaskAttempt) -> Iterator[BaseCallbackHandler]:
    """What LangGraph's loop would have put among a task's callbacks, for a run apart to inherit.

    That run then decides by LangGraph's own rules which of its tokens and tool calls they hear.
    """
    run = attempt.run
    for listener in run.listeners:
        put, path = _while_alive(attempt, listener.put), run.place.path
        if "messages" in listener.modes:
            handler = private.StreamMessagesHandler(put, listener.subgraphs, parent_ns=path)
            handler.seen = sent_ids(run)  # type: ignore[assignment]
            yield handler
        if "tools" in listener.modes and private.StreamToolCallHandler:
            yield private.StreamToolCallHandler(put, listener.subgraphs, parent_ns=path)


def _while_alive(attempt: TaskAttempt, put: Callable[..., None]) -> Callable[[Any], None]:
    def send(event: Any) -> None:
        attempt.note_progress()
        if attempt.alive:
            put(*event)

    return send


async def on_resume(run: RunContext, checkpoint_id: str) -> None:
    await _tell(run, "Resume", status="pending", checkpoint_id=checkpoint_id)


async def on_pause(
    run: RunContext, checkpoint_id: str, status: str, interrupts: Sequence[Interrupt]
) -> None:
    asked = tuple(map(their_interrupt, interrupts))
    await _tell(run, "Interrupt", status=status, checkpoint_id=checkpoint_id, interrupts=asked)


async def _tell(run: RunContext, kind: str, **details: Any) -> None:
    """Call each `GraphCallbackHandler`. A run that has any handler is traced."""
    trace, lg = GRAPH_TRACE.get(), private.callbacks
    if not (lg and trace and trace.run is run):
        return
    given = trace.callbacks()
    run_id, config = given.parent_run_id, {"callbacks": given}
    event = getattr(lg, f"Graph{kind}Event")(run_id=run_id, checkpoint_ns=run.place.path, **details)
    method = f"on_{kind.lower()}"
    if run.scheduler.blocking:
        getattr(lg.get_sync_graph_callback_manager_for_config(config), method)(event)
    else:
        await getattr(lg.get_async_graph_callback_manager_for_config(config), method)(event)
