"""The shapes of responses, for the OpenAPI spec. Tests hold the rendered ones against them."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict

from stepwire import StreamMode
from stepwire_server.model import RunStatus, ThreadStatus
from stepwire_server.web.problems import PROBLEM_JSON

_RUN_ID = "01a2f3c4-5d6e-7123-8456-789abcdef012"
_INTERRUPT = {"id": "5f1c0e9a7b3d4c2e8a6f0b1d2c3e4f50", "value": "Send it?"}


class Answer(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


def _example(**example: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [example]})


class Problem(Answer):
    model_config = _example(
        title="Not Found", status=404, code="run_not_found", detail="There is no run 'x'."
    )

    title: str
    status: int
    code: str
    """Stable, for programs to act on."""
    detail: str
    """The cause and the fix."""


class Interrupt(Answer):
    model_config = _example(**_INTERRUPT)

    id: str
    value: Any
    response_schema: Any = None


class RunError(Answer):
    model_config = _example(type="ValueError", message="No such city.", node="classify")

    type: str
    message: str
    node: str | None


class Run(Answer):
    model_config = _example(
        run_id=_RUN_ID,
        thread_id="order-17",
        graph="approval",
        status="interrupted",
        attempt=1,
        pause=1,
        metadata={},
        stream_mode=["updates"],
        subgraphs=False,
        created_at="2027-01-02T09:00:00.000000+00:00",
        started_at="2027-01-02T09:00:00.001000+00:00",
        ended_at="2027-01-02T09:00:00.009000+00:00",
        output={"draft": "Hello"},
        interrupts=[_INTERRUPT],
        error=None,
    )

    run_id: str
    thread_id: str
    graph: str
    status: RunStatus
    attempt: int
    """How many times a server has begun executing it."""
    pause: int | None
    """Once it has ended: names where it left its thread, for a resume."""
    metadata: dict[str, Any]
    stream_mode: list[StreamMode]
    """The modes that it records."""
    subgraphs: bool
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    output: Any
    """Once it has ended: the state that it left, or null if it changed nothing."""
    interrupts: list[Interrupt]
    error: RunError | None


class RunPage(Answer):
    runs: list[Run]
    next_cursor: str | None


class Thread(Answer):
    thread_id: str
    graph: str | None
    status: ThreadStatus
    run_id: str | None
    """The run that holds it, or else the last one that changed it."""
    queued: int
    """How many runs wait their turn."""
    pause: int | None
    """While no run holds it: names where it has stopped, for a resume."""
    metadata: dict[str, Any]
    interrupts: list[Interrupt]
    error: RunError | None
    created_at: datetime
    updated_at: datetime


class ThreadPage(Answer):
    threads: list[Thread]
    next_cursor: str | None


class Task(Answer):
    id: str
    name: str
    result: Any
    error: str | None
    interrupts: list[Interrupt]
    ns: str | None
    """For a subgraph: the `ns` under which its state and history are found."""
    state: State | None
    """For a subgraph, with `subgraphs=true`."""


class State(Answer):
    values: Any
    next: list[str]
    tasks: list[Task]
    interrupts: list[Interrupt]
    checkpoint_id: str | None
    parent_checkpoint_id: str | None
    ns: str
    metadata: dict[str, Any]
    """`source`, `step` and `run_id`, and the run's own."""
    created_at: datetime | None


class EditedState(State):
    pause: int
    """The thread's, after the edit."""


class HistoryPage(Answer):
    checkpoints: list[State]
    next_cursor: str | None


class Node(Answer):
    id: str
    """Inside a subgraph, the names from the root graph down, joined by colons."""
    name: str


class Edge(Answer):
    source: str
    target: str
    conditional: bool
    label: str | None


class GraphSchemas(Answer):
    input: dict[str, Any]
    output: dict[str, Any]
    state: dict[str, Any]
    context: dict[str, Any] | None


class Graph(Answer):
    name: str
    engine: str
    nodes: list[Node]
    edges: list[Edge]
    mermaid: str
    schemas: GraphSchemas


class GraphList(Answer):
    graphs: list[Graph]


class Health(Answer):
    status: Literal["ok"]


class GraphEvent(Answer):
    """The data of a frame whose event is a stream mode."""

    model_config = _example(ns=[], mode="updates", payload={"classify": {"topic": "weather"}})

    ns: list[str]
    """`node:task_id` for each subgraph that the event is inside."""
    mode: StreamMode
    payload: Any


class RestartEvent(Answer):
    """The data of a `restart` frame. After a crash, events since that checkpoint may come again."""

    attempt: int
    reason: Literal["crash", "shutdown"]
    checkpoint_id: str | None
    """Where the run goes on from, or null if it starts over."""


class EndEvent(Answer):
    """The data of the `end` frame, which is sent once the outcome is stored."""

    model_config = _example(
        run_id=_RUN_ID, status="interrupted", interrupts=[_INTERRUPT], error=None
    )

    run_id: str
    status: RunStatus
    interrupts: list[Interrupt]
    error: RunError | None


class Frame(Answer):
    """One Server-Sent Event, with its `data` read as JSON."""

    id: str
    """An integer. Ids only rise, and an id never stands for two events."""
    event: StreamMode | Literal["restart", "end"]
    data: GraphEvent | RestartEvent | EndEvent


class Item(Answer):
    namespace: list[str]
    key: str
    value: dict[str, Any]
    created_at: datetime
    updated_at: datetime


class FoundItem(Item):
    score: float | None
    """The cosine between the query and the item's nearest text. Null if it was not ranked."""


class FoundItems(Answer):
    items: list[FoundItem]


class Namespaces(Answer):
    namespaces: list[list[str]]


def _reference(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{model.__name__}"}


_EVENT_DATA = (GraphEvent, RestartEvent, EndEvent)
EVENT_STREAM = {
    "text/event-stream": {
        "schema": {
            "description": "Each event of the stream. `Frame` is the same with `data` parsed.",
            "type": "object",
            "properties": {
                "id": {"type": "string", "pattern": "^[0-9]+$"},
                "event": {"enum": [*get_args(StreamMode), "restart", "end"]},
                "data": {
                    "type": "string",
                    "contentMediaType": "application/json",
                    "contentSchema": {"anyOf": [_reference(model) for model in _EVENT_DATA]},
                },
            },
        },
        "example": 'id: 1\nevent: updates\ndata: {"ns":[],"mode":"updates","payload":{"classify":'
        '{"topic":"weather"}}}\n\n'
        f'id: 2\nevent: end\ndata: {{"run_id":"{_RUN_ID}","status":"success","interrupts":[],'
        '"error":null}\n\n',
    }
}
PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"description": description, "content": {PROBLEM_JSON: {"schema": _reference(Problem)}}}
    for status, description in (("4XX", "Refused, with no effect."), ("503", "Try again shortly."))
}
WITH_EXAMPLES = (Frame, Problem, Run)
"""FastAPI doesn't come across the first two by itself, and drops the nulls from examples."""
