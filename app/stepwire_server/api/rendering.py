"""Runs, threads, states and events as JSON. What is stored as JSON is not parsed again."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from stepwire_server.executor.calls import StateView, TaskView
from stepwire_server.json_text import Fragment, dumps
from stepwire_server.model import Run, RunOptions, Thread, moment
from stepwire_server.storage.events import END, RESTART, Event


def run_json(run: Run, output: bytes | None) -> dict[str, Any]:
    options = RunOptions.decoded(run.options)
    return {
        "run_id": run.id,
        "thread_id": run.thread_id,
        "graph": run.graph,
        "status": run.status,
        "attempt": run.attempt,
        "pause": run.pause,
        "metadata": options.metadata,
        "stream_mode": sorted(options.recorded_modes),
        "subgraphs": options.subgraphs,
        "created_at": moment(run.created_at),
        "started_at": moment(run.started_at),
        "ended_at": moment(run.ended_at),
        "output": Fragment(output or b"null"),
        "interrupts": Fragment(run.interrupts or b"[]"),
        "error": Fragment(run.error or b"null"),
    }


def thread_json(thread: Thread) -> dict[str, Any]:
    return {
        "thread_id": thread.id,
        "graph": thread.graph,
        "status": thread.status,
        "run_id": thread.holder or thread.last_run,
        "queued": thread.queued,
        "pause": thread.pause,
        "metadata": Fragment(thread.metadata),
        "interrupts": Fragment(b"[]" if thread.holder else thread.interrupts),
        "error": Fragment(thread.error if thread.error and not thread.holder else b"null"),
        "created_at": moment(thread.created_at),
        "updated_at": moment(thread.updated_at),
    }


def state_json(state: StateView) -> dict[str, Any]:
    return {
        "values": Fragment(state.values),
        "next": state.next,
        "tasks": list(map(_task_json, state.tasks)),
        "interrupts": Fragment(state.interrupts),
        "checkpoint_id": state.checkpoint.get("checkpoint_id"),
        "parent_checkpoint_id": (state.parent or {}).get("checkpoint_id"),
        "ns": state.checkpoint.get("checkpoint_ns", ""),
        "metadata": {} if state.metadata == b"null" else Fragment(state.metadata),
        "created_at": state.created_at,
    }


def _task_json(task: TaskView) -> dict[str, Any]:
    return {
        "id": task.id,
        "name": task.name,
        "result": Fragment(task.result),
        "error": task.error,
        "interrupts": Fragment(task.interrupts),
        "ns": task.checkpoint["checkpoint_ns"] if task.checkpoint else None,
        "state": state_json(task.state) if task.state else None,
    }


def frames(events: Iterable[Event]) -> bytes:
    return b"".join(
        [_template(event.mode, event.ns) % (event.id, event.payload) for event in events]
    )


@lru_cache(maxsize=1024)
def _template(mode: str, ns: tuple[str, ...]) -> bytes:
    head = b"id: %%d\nevent: %b\ndata: " % mode.encode()
    if mode in (END, RESTART):
        return head + b"%b\n\n"
    envelope = dumps({"ns": ns, "mode": mode})[:-1].replace(b"%", b"%%")
    return head + envelope + b',"payload":%b}\n\n'
