"""Runs, threads, states and events as JSON. What is stored as JSON is not parsed again."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from stepwire import PregelTask, StateSnapshot
from stepwire_server.graphs.served import ServedGraph
from stepwire_server.json_text import Fragment, dumps
from stepwire_server.model import Run, RunOptions, Thread
from stepwire_server.storage.events import END, RESTART, Event
from stepwire_server.web.rendering import moment


def run_json(run: Run, output: bytes | None) -> dict[str, Any]:
    options = RunOptions.decoded(run.options)
    return {
        "run_id": run.id,
        "thread_id": run.thread_id,
        "graph": run.graph,
        "status": run.status,
        "attempt": run.attempt,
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
        "metadata": Fragment(thread.metadata),
        "interrupts": Fragment(b"[]" if thread.holder else thread.interrupts),
        "error": Fragment(thread.error if thread.error and not thread.holder else b"null"),
        "created_at": moment(thread.created_at),
        "updated_at": moment(thread.updated_at),
    }


def state_json(state: StateSnapshot) -> dict[str, Any]:
    address = state.config["configurable"]
    parent = state.parent_config["configurable"] if state.parent_config else {}
    return {
        "values": state.values,
        "next": state.next,
        "tasks": list(map(_task_json, state.tasks)),
        "interrupts": state.interrupts,
        "checkpoint_id": address.get("checkpoint_id"),
        "parent_checkpoint_id": parent.get("checkpoint_id"),
        "ns": address.get("checkpoint_ns", ""),
        "metadata": state.metadata or {},
        "created_at": state.created_at,
    }


def _task_json(task: PregelTask) -> dict[str, Any]:
    inner = task.state if isinstance(task.state, StateSnapshot) else None
    config: Any = inner.config if inner else task.state
    return {
        "id": task.id,
        "name": task.name,
        "result": task.result,
        "error": task.error,
        "interrupts": task.interrupts,
        "ns": config["configurable"]["checkpoint_ns"] if config else None,
        "state": state_json(inner) if inner else None,
    }


@lru_cache(maxsize=256)
def graph_json(graph: ServedGraph, *, subgraphs: bool) -> Any:
    drawing = graph.drawing(subgraphs)
    described = {
        "name": graph.name,
        "engine": graph.engine,
        "nodes": [{"id": node.id, "name": node.name} for node in drawing.nodes.values()],
        "edges": [
            {
                "source": edge.source,
                "target": edge.target,
                "conditional": edge.conditional,
                "label": None if edge.data is None else str(edge.data),
            }
            for edge in drawing.edges
        ],
        "mermaid": drawing.draw_mermaid(),
        "schemas": graph.schemas(),
    }
    return Fragment(dumps(described))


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
