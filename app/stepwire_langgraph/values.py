"""LangGraph's commands, sends and policies as the engine's."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from langgraph import types as lg

from stepwire import (
    MISSING,
    Command,
    Overwrite,
    Send,
    TimeoutPolicy,
    TracePolicy,
)
from stepwire.constants import SENDS, Write
from stepwire_langgraph import private


def our_result(result: Any) -> Any:
    """What a node or a router returned, or a run was given. Any other value stays as it is."""
    if isinstance(result, dict):
        return _our_update(result)
    if isinstance(result, lg.Command):
        return our_command(result)
    if isinstance(result, lg.Send):
        return Send(
            result.node, result.arg, timeout=our_timeout(private.setting(result, "timeout"))
        )
    if isinstance(result, list | tuple) and any(map(_steers, result)):
        return [our_result(item) for item in result]
    return our_value(result)


def our_command(command: lg.Command[Any]) -> Command[Any]:
    update = command.update
    if isinstance(update, list | tuple) and all(map(_is_write, update)):
        update = [(key, our_value(value)) for key, value in update]
    return Command(
        graph=command.graph,
        update=_our_update(update) if isinstance(update, dict) else our_value(update),
        resume=MISSING if command.resume is None else command.resume,
        goto=our_result(command.goto),
    )


def their_command(command: Command[Any]) -> lg.Command[Any]:
    targets = command.goto if isinstance(command.goto, list | tuple) else [command.goto]
    goto = [_their_send(to) if isinstance(to, Send) else to for to in targets]
    return lg.Command(graph=command.graph, update=command.update, goto=goto)


def our_writes(writes: Iterable[Write]) -> list[Write]:
    return [
        (SENDS, our_result(value)) if name == private.SENDS else (name, our_value(value))
        for name, value in writes
    ]


def our_timeout(policy: lg.TimeoutPolicy | None) -> TimeoutPolicy | None:
    if policy is None:
        return None
    return TimeoutPolicy(
        run_timeout=policy.run_timeout,
        idle_timeout=policy.idle_timeout,
        refresh_on=policy.refresh_on,
    )


def our_trace_policy(policy: lg.TracePolicy | None) -> TracePolicy | None:
    if policy is None:
        return None
    return TracePolicy(process_inputs=policy.process_inputs, process_outputs=policy.process_outputs)


def _their_send(send: Send) -> lg.Send:
    if not isinstance(send.timeout, TimeoutPolicy):
        return lg.Send(send.node, send.arg)
    return lg.Send(send.node, send.arg, timeout=lg.TimeoutPolicy(**asdict(send.timeout)))


def their_value(value: Any) -> Any:
    return private.Overwrite(value.value) if type(value) is Overwrite else value


def _steers(item: Any) -> bool:
    return isinstance(item, lg.Command | lg.Send)


def _is_write(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str)


def _our_update(update: dict[Any, Any]) -> dict[Any, Any]:
    if private.Overwrite not in map(type, update.values()):
        return update
    return {key: our_value(value) for key, value in update.items()}


def our_value(value: Any) -> Any:
    return Overwrite(value.value) if type(value) is private.Overwrite else value
