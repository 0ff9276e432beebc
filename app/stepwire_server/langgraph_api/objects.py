"""Threads, runs and states, as the clients know them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import quote

from stepwire import MISSING, Command, Send
from stepwire_server.errors import Invalid
from stepwire_server.executor.calls import StateView, TaskView
from stepwire_server.json_text import Fragment, dumps, loads
from stepwire_server.langgraph_api.assistants import assistant_id
from stepwire_server.langgraph_api.messages import wire_json
from stepwire_server.langgraph_api.modes import requested_modes
from stepwire_server.model import Run, RunOptions, RunStatus, Thread, ThreadStatus, moment
from stepwire_server.storage.paging import Page

RUN_STATUSES: Mapping[RunStatus, str] = {
    "pending": "pending",
    "running": "running",
    "success": "success",
    "interrupted": "success",
    "drained": "interrupted",
    "cancelled": "interrupted",
    "error": "error",
}
THREAD_STATUSES: Mapping[ThreadStatus, str] = {
    "busy": "busy",
    "idle": "idle",
    "interrupted": "interrupted",
    "drained": "interrupted",
    "cancelled": "interrupted",
    "error": "error",
}


def run_json(run: Run, input: Any) -> dict[str, Any]:
    """It leaves out `configurable` and `context`, which may hold secrets."""
    options = RunOptions.decoded(run.options)
    is_command = isinstance(input, Command)
    config = {name: getattr(options, name) for name in ("recursion_limit", "tags")}
    return {
        "run_id": run.id,
        "thread_id": run.thread_id,
        "assistant_id": assistant_id(run.graph),
        "status": RUN_STATUSES[run.status],
        "stepwire_status": run.status,
        "cancel_reason": Fragment(run.drain_reason or b"null") if run.status == "drained" else None,
        "metadata": options.metadata,
        "multitask_strategy": options.if_busy,
        "kwargs": {
            "input": None if is_command else input,
            "command": _command_json(input) if is_command else None,
            "config": {name: value for name, value in config.items() if value},
            "stream_mode": requested_modes(options),
            "subgraphs": options.subgraphs,
            "interrupt_before": options.interrupt_before,
            "interrupt_after": options.interrupt_after,
            "durability": options.durability,
        },
        "created_at": moment(run.created_at),
        "updated_at": moment(run.ended_at or run.started_at or run.created_at),
    }


def _command_json(command: Command[Any]) -> dict[str, Any]:
    goto = command.goto if isinstance(command.goto, list | tuple) else [command.goto]
    return {
        "resume": None if command.resume is MISSING else command.resume,
        "update": command.update,
        "goto": [{"node": to.node, "input": to.arg} if isinstance(to, Send) else to for to in goto],
    }


def failure_of(run: Run) -> dict[str, str] | None:
    """Why a run that has ended has no answer. Only an error makes a client see that it has none."""
    if run.status == "drained":
        reason = loads(run.drain_reason or b'"requested"')
        message = f"The run was drained ({reason}). A run without input goes on from there."
        return {"error": "GraphDrained", "message": message}
    if run.status == "cancelled":
        fate = "were rolled back" if run.cancel == "rollback" else "are kept"
        message = f"The run was cancelled. Its finished steps {fate}."
        return {"error": "RunCancelled", "message": message}
    return _error_json(run.error)


def _error_json(stored: bytes | None) -> dict[str, str] | None:
    error = loads(stored or b"null")
    return {"error": error["type"], "message": error["message"]} if error else None


def result_json(run: Run, output: bytes | None) -> bytes:
    """What waiting for a run gives: its state, with the questions that it asked, or its failure."""
    if failure := failure_of(run):
        return dumps({"__error__": failure})
    values = wire_json("values", output or b"null")
    if run.status != "interrupted":
        return values
    others = values[1:-1] + b"," if values.startswith(b'{"') else b""
    return b'{%b"__interrupt__":%b}' % (others, run.interrupts or b"[]")


def thread_json(thread: Thread, state: StateView | None) -> dict[str, Any]:
    tasks = state.tasks if state and not thread.holder else ()
    return {
        "thread_id": thread.id,
        "created_at": moment(thread.created_at),
        "updated_at": moment(thread.updated_at),
        "state_updated_at": moment(thread.updated_at),
        "metadata": Fragment(thread.metadata),
        "status": THREAD_STATUSES[thread.status],
        "stepwire_status": thread.status,
        "config": {},
        "context": {},
        "values": _wired(state.values) if state and state.created_at else None,
        "interrupts": {
            task.id: Fragment(task.interrupts) for task in tasks if task.interrupts != b"[]"
        },
        "error": None if thread.holder else _error_json(thread.error),
    }


def state_json(state: StateView) -> dict[str, Any]:
    checkpoint = state.checkpoint if state.created_at else None
    return {
        "values": _wired(state.values),
        "next": state.next,
        "tasks": list(map(_task_json, state.tasks)),
        "interrupts": Fragment(state.interrupts),
        "metadata": Fragment(state.metadata),
        "created_at": state.created_at,
        "checkpoint": checkpoint,
        "parent_checkpoint": state.parent,
        "checkpoint_id": checkpoint and checkpoint["checkpoint_id"],
        "parent_checkpoint_id": state.parent and state.parent["checkpoint_id"],
    }


def _task_json(task: TaskView) -> dict[str, Any]:
    return {
        "id": task.id,
        "name": task.name,
        "path": Fragment(task.path),
        "error": task.error,
        "interrupts": Fragment(task.interrupts),
        "checkpoint": None if task.state else task.checkpoint,
        "state": state_json(task.state) if task.state else None,
        "result": _wired(task.result),
    }


def _wired(state: bytes) -> Fragment:
    return Fragment(wire_json("values", state))


def selected(fields: dict[str, Any], select: Collection[str] | None) -> dict[str, Any]:
    """Only the named fields. `values.<key>` names one key of the state."""
    if not select:
        return fields
    chosen, keys = {}, set()
    for name in select:
        if name in fields:
            chosen[name] = fields[name]
        elif name.startswith("values.") and "values" in fields:
            keys.add(name.removeprefix("values."))
        else:
            raise Invalid("invalid_request", f"select: {name!r} is none of {list(fields)}.")
    if keys and "values" not in chosen:
        values = loads(dumps(fields["values"]))
        values = values if isinstance(values, dict) else {}
        chosen["values"] = {key: value for key, value in values.items() if key in keys}
    return chosen


def pagination(page: Page, total: int) -> dict[str, str]:
    following = page.offset + page.limit
    more = {"x-pagination-next": str(following)} if following < total else {}
    return {"x-pagination-total": str(total), **more}


def locations(run: Run, reconnect_to: str | None = None) -> dict[str, str]:
    """Clients put their base URL in front of these, so they leave out where the API is mounted."""
    path = f"{thread_path(run.thread_id)}/runs/{run.id}"
    return {"content-location": path} | (
        {"location": f"{path}/{reconnect_to}"} if reconnect_to else {}
    )


def thread_path(thread_id: str) -> str:
    return f"/threads/{quote(thread_id, safe=':@')}"
