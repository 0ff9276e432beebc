"""Lets LangChain's models and tools see the task that calls them, and reports runs to its tracers.

The engine loads this module only in a program that has imported LangChain. A run is traced if it
has callbacks; its config's `callbacks` is then the manager under which its nodes are reported.
"""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, cast
from uuid import UUID

from langchain_core.callbacks import AsyncCallbackManager, BaseCallbackHandler, CallbackManager
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.outputs import LLMResult
from langchain_core.runnables.config import RunnableConfig, var_child_runnable_config
from langchain_core.tracers.context import tracing_v2_callback_var
from langsmith.utils import tracing_is_enabled

from stepwire.constants import RETURN, Config, Write
from stepwire.control import Command
from stepwire.pregel.context import RunContext
from stepwire.pregel.messages_mode import NOSTREAM, sent_ids
from stepwire.pregel.snapshots import task_result
from stepwire.pregel.task_attempt import CURRENT, TaskAttempt

T = TypeVar("T")
Perform = Callable[[TaskAttempt], Awaitable[list[Write]]]

# A LangChain tool turns whatever it returns into text, unless that has this empty base class.
Command.__bases__ += (ToolOutputMixin,)


class _CurrentConfig(Mapping[str, Any]):
    """The current task's config, which is built only if LangChain comes to read it."""

    def __getitem__(self, key: str) -> Any:
        return self._config()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._config())

    def __len__(self) -> int:
        return len(self._config())

    def _config(self) -> Config:
        attempt = CURRENT.get()
        return attempt.config if attempt else {}


_CURRENT_CONFIG = cast(RunnableConfig, _CurrentConfig())


def attend(attempt: TaskAttempt, perform: Perform) -> Awaitable[list[Write]]:
    """Make an attempt with the task's config as the one that LangChain uses when given none."""
    attempt.config_callbacks = _task_callbacks
    if "callbacks" in attempt.run.config:
        return _trace_task(attempt, perform)
    var_child_runnable_config.set(_CURRENT_CONFIG)
    return perform(attempt)


def _task_callbacks(attempt: TaskAttempt) -> Any:
    """The callbacks of a task's config. Models stream if their tokens are wanted or are timed."""
    timeout = (attempt.part_of or attempt).task.timeout
    if "messages" not in attempt.run.modes and not (timeout and timeout.idle_seconds):
        return attempt.callbacks
    if attempt.callbacks is None:
        return [_TokenRelay(attempt)]
    manager = _without_relays(attempt.callbacks)
    manager.add_handler(_TokenRelay(attempt), inherit=True)
    return manager


def adopt_callbacks(run: RunContext) -> bool:
    """Join a run's callbacks to those of whatever called it, and say whether it has any."""
    given = run.config.pop("callbacks", None)
    if run.caller and given is run.caller.run.config.get("callbacks"):
        given = None  # The calling task's callbacks hold these, and name the nearer parent.
    inherited = _ambient_callbacks()
    if not (given or inherited or tracing_v2_callback_var.get() or tracing_is_enabled()):
        return False
    listed = given if isinstance(given, list) else []
    manager = _configure(run, inherited if given is None or given is listed else given)
    for handler in listed:
        manager.add_handler(handler, inherit=True)
    manager = _without_relays(manager)
    if manager.handlers:
        run.config["callbacks"] = manager
    return bool(manager.handlers)


@asynccontextmanager
async def trace_graph(
    context: RunContext, input: Any, result: Callable[[], Any]
) -> AsyncIterator[None]:
    config = context.config
    root_config = {} if context.caller else config
    manager = config["callbacks"]
    manager.add_metadata(config.get("metadata", {}))
    if context.place.thread_id is not None:
        manager.add_metadata({"thread_id": context.place.thread_id})
    name, run_id = root_config.get("run_name") or context.graph.name, root_config.get("run_id")
    run_id = UUID(run_id) if isinstance(run_id, str) else run_id
    span = await _awaited(manager.on_chain_start(None, input, run_id, name=name))
    config["callbacks"] = span.get_child()
    try:
        yield
    except BaseException as error:
        await _awaited(span.on_chain_error(error))
        raise
    await _awaited(span.on_chain_end(result().values))


async def _trace_task(attempt: TaskAttempt, perform: Perform) -> list[Write]:
    run, task = attempt.run, attempt.task
    attempt.callbacks = (task.is_call and _ambient_callbacks()) or run.config["callbacks"]
    span = None
    if not task.node.hidden:
        manager = _without_relays(_configure(run, attempt.callbacks))
        manager.add_tags([f"graph:step:{task.step}"], inherit=False)
        manager.add_metadata(attempt.metadata)
        span = await _awaited(manager.on_chain_start(None, task.read(), name=task.node.name))
        attempt.callbacks = span.get_child()
    outer = var_child_runnable_config.get()
    var_child_runnable_config.set(cast(RunnableConfig, attempt.config))
    try:
        writes = await perform(attempt)
    except GeneratorExit:
        raise
    except BaseException as error:
        var_child_runnable_config.set(outer)  # A retry has the same parent.
        if span:
            await _awaited(span.on_chain_error(error))
        raise
    if span:
        result = task_result(writes, (RETURN, *run.graph.channels))
        await _awaited(span.on_chain_end(result.get(RETURN, result)))
    return writes


def _ambient_callbacks() -> Any:
    config = var_child_runnable_config.get()
    return None if config is None or config is _CURRENT_CONFIG else config.get("callbacks")


def _configure(run: RunContext, callbacks: Any) -> Any:
    kind = CallbackManager if run.scheduler.blocking else AsyncCallbackManager
    return kind.configure(callbacks, inheritable_tags=run.config.get("tags"))


def _without_relays(manager: Any) -> Any:
    """A relay speaks for one task, so no other task may inherit it."""
    manager = manager.copy()
    for relay in [handler for handler in manager.handlers if isinstance(handler, _TokenRelay)]:
        manager.remove_handler(relay)
    return manager


async def _awaited(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


@dataclass(slots=True)
class _ModelCall:
    metadata: dict[str, Any]
    message_id: str | None = None


class _TokenRelay(BaseCallbackHandler):
    """Passes what a task's chat models say to the `messages` stream."""

    run_inline = True

    def __init__(self, attempt: TaskAttempt) -> None:
        self._attempt = attempt
        self._send = attempt.sender("messages")
        self._sent = sent_ids(attempt.run)
        self._calls: dict[UUID, _ModelCall] = {}

    def on_chat_model_start(self, *_: Any, run_id: UUID, **details: Any) -> None:
        tags = [tag for tag in details.get("tags") or () if not tag.startswith("seq:step:")]
        if NOSTREAM not in tags:
            metadata = {**self._attempt.metadata, **(details.get("metadata") or {})}
            self._calls[run_id] = _ModelCall((metadata | {"tags": tags}) if tags else metadata)

    def on_llm_new_token(self, *_: Any, run_id: UUID, chunk: Any = None, **__: Any) -> None:
        call, message = self._calls.get(run_id), getattr(chunk, "message", None)
        if call is None or message is None:
            if self._attempt.events_are_progress:
                self._attempt.heartbeat()
            return
        if call.message_id is None:
            call.message_id = message.id or f"lc_run--{run_id}"
            self._sent.add(call.message_id)
        if message.id != call.message_id:
            message.id = call.message_id  # The reply is merged from these, and so keeps the id.
        self._send((message, call.metadata))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        call = self._calls.pop(run_id, None)
        if call is None or call.message_id is not None or not any(response.generations):
            return
        message = getattr(response.generations[0][0], "message", None)
        if message is not None and message.id not in self._sent:
            self._sent.add(message.id)
            self._send((message, call.metadata))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._calls.pop(run_id, None)

    # A model streams, even under `invoke`, when one of its handlers has these two methods.

    def tap_output_iter(self, run_id: UUID, output: T) -> T:
        return output

    def tap_output_aiter(self, run_id: UUID, output: T) -> T:
        return output
