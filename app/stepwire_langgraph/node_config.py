"""Puts into a node's config what LangGraph's functions look for there.

`interrupt()`, `get_store()`, `get_stream_writer()` and a `@task` call each fetch a key of
`configurable`, where LangGraph's loop would have left it. Here each key leads to the engine's
attempt instead:

    interrupt("ok?")  ->  configurable["__pregel_scratchpad"].interrupt_counter()
                      ->  attempt.answer_to("ok?"), which returns the answer or raises the pause
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import partial
from threading import Lock
from typing import Any, NoReturn
from uuid import UUID

from langchain_core.callbacks import CallbackManager
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.pregel.protocol import StreamProtocol
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore

from stepwire import InvalidUpdateError
from stepwire.answers import validated
from stepwire.constants import SENDS, Config, Write
from stepwire.pregel.task_attempt import TaskAttempt
from stepwire.scheduling import Promise
from stepwire.spec.nodes import select
from stepwire_langgraph import private
from stepwire_langgraph.actions import task_node
from stepwire_langgraph.errors import for_langgraph, raising_for_langgraph
from stepwire_langgraph.store import Store
from stepwire_langgraph.values import our_writes

_PLACE_KEYS = ("checkpoint_id", "checkpoint_map", "checkpoint_ns")

ASKER: ContextVar[str] = ContextVar("stepwire_asker", default="")
"""Which of a task's concurrent tool calls the code belongs to."""


def complete_config(attempt: TaskAttempt, config: Config) -> None:
    task, run, pad = attempt.task, attempt.run, Scratchpad(attempt)
    # A custom event, as CopilotKit sends, is refused without a run for it to belong to.
    relays = config.get("callbacks") or []
    config["callbacks"] = CallbackManager(relays, list(relays), UUID(task.id))
    # LangGraph hands down no default limit, so a graph that a tool calls gets LangChain's.
    if config.get("recursion_limit") == private.DEFAULT_RECURSION_LIMIT:
        del config["recursion_limit"]
    private.complete_metadata(config)
    keys = config["configurable"]
    keys[private.SCRATCHPAD] = pad
    keys[private.TASK_ID] = task.id
    keys[private.RUNTIME] = _runtime(attempt, keys.get("langgraph_auth_user"))
    keys[private.SEND] = pad.send
    keys[private.CALL] = pad.call
    # An older `ToolNode` takes the names of the channels from the second argument.
    keys[private.READ] = partial(_read, attempt, run.graph.channels)
    keys[private.READ_STATE] = pad.read_state
    if modes := {mode for item in run.listeners if item.subgraphs for mode in item.modes}:
        keys[private.STREAM] = StreamProtocol(pad.relay, modes - {"lifecycle"})  # type: ignore[arg-type]
    if task.parent and task.parent.error and not task.is_call:
        keys[private.NODE_ERROR] = private.NodeError(
            task.parent.node.name, for_langgraph(task.parent.error)
        )


def attempt_of(config: Mapping[str, Any] | None) -> TaskAttempt | None:
    """The attempt that a config belongs to, if that is one of a converted graph and is running."""
    pad = _scratchpad(config)
    return pad.attempt if pad and not pad.attempt.task.ended else None


def is_of_a_task(config: Mapping[str, Any] | None) -> bool:
    return _scratchpad(config) is not None


def calling_attempt(config: Mapping[str, Any] | None) -> TaskAttempt | None:
    """The attempt whose code makes a call with this config. It may have ended since it began."""
    pad = _scratchpad(config) or _scratchpad(var_child_runnable_config.get())
    return pad.attempt if pad else None


def is_task_key(key: str) -> bool:
    """Whether a key of `configurable` belongs to one task, and not to the run or its caller."""
    return key.startswith(private.KEY_PREFIX) or key in _PLACE_KEYS


def without_task(configurable: Mapping[str, Any]) -> dict[str, Any]:
    return {key: item for key, item in configurable.items() if not is_task_key(key)}


def _scratchpad(config: Mapping[str, Any] | None) -> Scratchpad | None:
    pad = ((config or {}).get("configurable") or {}).get(private.SCRATCHPAD)
    return pad if isinstance(pad, Scratchpad) else None


class Scratchpad:
    """What one attempt offers to LangGraph's functions."""

    def __init__(self, attempt: TaskAttempt) -> None:
        self.attempt = attempt
        self.resume = _Answers()

    def interrupt_counter(self) -> int:
        """Where in `resume` the answer is. LangGraph calls this first thing in `interrupt()`.

        It doesn't pass the question, by which a concurrent one is known, so that is read from the
        caller's parameters.
        """
        asked = sys._getframe(1).f_locals
        schema = asked.get("response_schema")
        with raising_for_langgraph():
            interrupt_id, answer = self.attempt.answer_to(asked["value"], schema, ASKER.get())
            validated(answer, schema, interrupt_id)
        return self.resume.add(answer)

    def get_null_resume(self, consume: bool = False) -> NoReturn:
        """Only LangGraph's loop calls this, when a graph that escaped the engine asks."""
        raise private.unsupported(
            "a subgraph asks through a `stream` or `astream` that was taken from it before any "
            "graph was converted. Call `graph.stream(...)` in the node itself"
        )

    def send(self, writes: Sequence[Write]) -> None:
        tables = self.attempt.run.graph.tables
        for name, value in our_writes(writes):
            if name == SENDS and value.node not in tables.nodes:
                raise InvalidUpdateError(f"Can't Send to {value.node!r}: there is no such node.")
            if name == SENDS or name in tables.channels or name in tables.signals:
                self.attempt.extra_writes.append((name, value))

    def call(
        self, function: Callable[..., Any], arguments: Any, *, callbacks: Any, **policies: Any
    ) -> Promise:
        return self.attempt.call_task(task_node(function, **policies), *arguments)

    def read_state(self) -> Any:
        """The state as the task's node would be given it, had it not been sent something else."""
        task = self.attempt.task
        while task.parent:
            task = task.parent
        return task.node.read(task.channels.values)

    def relay(self, event: tuple[tuple[str, ...], str, Any]) -> None:
        """Pass on an event of a `RemoteGraph`."""
        ns, mode, payload = event
        for listener in self.attempt.run.listeners:
            if listener.subgraphs and mode in listener.modes and self.attempt.alive:
                listener.put(ns, mode, payload)


class _Answers(list[Any]):
    _lock = Lock()

    def add(self, answer: Any) -> int:
        with self._lock:
            self.append(answer)
            return len(self) - 1


def _read(attempt: TaskAttempt, _: object, keys: str | Sequence[str], fresh: bool = False) -> Any:
    """The channels' values. `fresh` ones include what the task has written so far."""
    channels = attempt.task.channels
    above = attempt.part_of.extra_writes if attempt.part_of else []
    writes = above + attempt.extra_writes if fresh else ()
    return select(keys)(channels.preview(writes, final=False) if writes else channels.values)


class _Control(private.RunControl):  # type: ignore[misc]
    def __init__(self, attempt: TaskAttempt) -> None:
        self._ours = attempt.run.resources.control

    def request_drain(self, reason: str = "shutdown") -> None:
        self._ours.request_drain(reason)

    @property
    def drain_requested(self) -> bool:
        return self._ours.drain_requested

    @property
    def drain_reason(self) -> str | None:
        return self._ours.drain_reason


def _runtime(attempt: TaskAttempt, user: Any) -> Runtime[Any]:
    ours = attempt.runtime
    store, server = ours.store, ours.server_info
    theirs: Runtime[Any] = private.make(
        Runtime,
        context=ours.context,
        store=store if store is None or isinstance(store, BaseStore) else Store(store),
        stream_writer=ours.stream_writer,
        heartbeat=ours.heartbeat,
        previous=ours.previous,
        execution_info=private.make(private.ExecutionInfo, **_fields(ours.execution_info)),
        server_info=server and private.make(private.ServerInfo, **_fields(server) | {"user": user}),
        control=_Control(attempt),
    )
    return theirs


def _fields(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__dataclass_fields__}
