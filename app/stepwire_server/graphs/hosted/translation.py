"""Our types as LangGraph's, and LangGraph's as ours."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph import errors as lg_errors
from langgraph import runtime as lg_runtime
from langgraph import types as lg
from langgraph.checkpoint.serde.types import INTERRUPT

from stepwire import (
    Command,
    Config,
    EmptyInputError,
    GraphDrained,
    GraphRecursionError,
    Interrupt,
    InvalidUpdateError,
    PregelTask,
    RunControl,
    Send,
    ServerInfo,
    StateSnapshot,
)
from stepwire.hosting import blame
from stepwire_server.graphs.info import CHECKPOINT_KEYS

_ADDRESS = ("thread_id", *CHECKPOINT_KEYS)
_TASK_NOTE = re.compile(r"During task with name '(.*)' and id '(.*)'", re.DOTALL)
_ERRORS: dict[type[Exception], type[Exception]] = {
    lg_errors.EmptyInputError: EmptyInputError,
    lg_errors.GraphRecursionError: GraphRecursionError,
    lg_errors.InvalidUpdateError: InvalidUpdateError,
}


class Control(lg_runtime.RunControl):
    """Our control, as LangGraph's loop and its nodes read it."""

    def __init__(self, control: RunControl) -> None:
        super().__init__()
        self._control = control

    def request_drain(self, reason: str = "shutdown") -> None:
        self._control.request_drain(reason)

    @property
    def drain_requested(self) -> bool:
        return self._control.drain_requested

    @property
    def drain_reason(self) -> str | None:
        return self._control.drain_reason


class User(dict[str, Any]):
    """The caller as LangGraph's `BaseUser`, with the claims of their token as items."""

    is_authenticated = True

    @property
    def identity(self) -> str:
        return str(self["identity"])

    @property
    def display_name(self) -> str:
        return str(self.get("name", self.identity))

    @property
    def permissions(self) -> list[str]:
        return list(self.get("permissions", ()))


def their_config(config: Config, server: ServerInfo | None = None) -> RunnableConfig:
    given = {key: value for key, value in config.items() if value is not None}
    if server:
        supplied: Config = {"assistant_id": server.assistant_id, "graph_id": server.graph_id}
        if "run_id" in given:
            supplied["run_id"] = given["run_id"]
        if server.user and (identity := server.user.identity):
            supplied["langgraph_auth_user"] = User(server.user.claims, identity=identity)
            supplied["langgraph_auth_user_id"] = identity
        given["configurable"] = given["configurable"] | supplied
    return cast(RunnableConfig, given)


def their_command(command: Command[Any], answers: Mapping[str, Any]) -> lg.Command[Any] | None:
    targets = command.goto if isinstance(command.goto, list | tuple) else [command.goto]
    goto = [lg.Send(to.node, to.arg) if isinstance(to, Send) else to for to in targets]
    if not (command.update or goto or answers):
        return None
    return lg.Command(update=command.update or None, goto=goto, resume=dict(answers) or None)


def our_error(error: Exception) -> Exception:
    """The error as ours if we have its like, and with the node that raised it named."""
    if isinstance(error, lg_errors.GraphDrained):
        return GraphDrained(error.reason)
    ours = error
    if type(error) in _ERRORS:
        ours = _ERRORS[type(error)](str(error)).with_traceback(error.__traceback__)
    for note in list(getattr(error, "__notes__", ())):
        if task := _TASK_NOTE.fullmatch(note):
            error.__notes__.remove(note)  # `blame` writes it again.
            blame(ours, *task.groups())
    return ours


def our_interrupt(interrupt: lg.Interrupt[Any]) -> Interrupt:
    return Interrupt(interrupt.value, interrupt.id, response_schema=interrupt.response_schema)


def our_snapshot(state: lg.StateSnapshot, answered: Collection[str] = ()) -> StateSnapshot:
    """LangGraph goes on showing an `answered` interrupt until its task has ended well."""
    tasks = tuple(_our_task(task, answered) for task in state.tasks)
    return StateSnapshot(
        values=state.values,
        next=state.next,
        config=address_only(state.config),
        metadata=None if state.metadata is None else dict(state.metadata),
        created_at=state.created_at,
        parent_config=address_only(state.parent_config) if state.parent_config else None,
        tasks=tasks,
        interrupts=tuple(item for task in tasks for item in task.interrupts),
    )


def our_payload(mode: str, payload: Any) -> Any:
    if mode in ("values", "updates"):
        if isinstance(payload, dict) and INTERRUPT in payload:
            return payload | {INTERRUPT: tuple(map(our_interrupt, payload[INTERRUPT]))}
    elif mode == "checkpoints":
        configs = {
            key: address_only(payload[key])
            for key in ("config", "parent_config")
            if payload.get(key)
        }
        return payload | configs
    elif mode == "debug" and payload["type"] == "checkpoint":
        return payload | {"payload": our_payload("checkpoints", payload["payload"])}
    return payload


def address_only(config: Mapping[str, Any]) -> Config:
    """What names a checkpoint. The rest of `configurable` may be secret."""
    given = config["configurable"]
    return {"configurable": {key: given[key] for key in _ADDRESS if key in given}}


def _our_task(task: lg.PregelTask, answered: Collection[str]) -> PregelTask:
    below: StateSnapshot | Config | None = None
    if isinstance(task.state, lg.StateSnapshot):
        below = our_snapshot(task.state, answered)
    elif task.state:
        below = address_only(task.state)
    interrupts = tuple(our_interrupt(item) for item in task.interrupts if item.id not in answered)
    error = None if task.error is None else str(task.error)
    return PregelTask(task.id, task.name, task.path, error, interrupts, below, task.result)
