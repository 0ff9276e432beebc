"""What the server answers with, and the options that it takes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self, TypeAlias, TypedDict

RunStatus: TypeAlias = Literal[
    "pending", "running", "success", "interrupted", "drained", "cancelled", "error"
]
ThreadStatus: TypeAlias = Literal["busy", "idle", "interrupted", "drained", "cancelled", "error"]
StreamMode: TypeAlias = Literal[
    "values", "updates", "messages", "custom", "tools", "tasks", "checkpoints", "debug"
]


class RunConfig(TypedDict, total=False):
    recursion_limit: int
    max_concurrency: int
    configurable: Mapping[str, Any]
    tags: Sequence[str]


class Options(TypedDict, total=False):
    """What any request that starts a run may say. The HTTP reference describes each."""

    stream_mode: StreamMode | Sequence[StreamMode]
    subgraphs: bool
    config: RunConfig
    context: Mapping[str, Any]
    metadata: Mapping[str, Any]
    durability: Literal["sync", "async", "exit"]
    interrupt_before: Sequence[str] | Literal["*"]
    interrupt_after: Sequence[str] | Literal["*"]
    checkpoint_id: str
    timeout: float
    idempotency_key: str
    """Makes the call safe to repeat from another process. By default each call has its own."""


class StartOptions(Options, total=False):
    thread_id: str | None
    if_busy: Literal["enqueue", "reject", "interrupt", "rollback"]


class ResumeOptions(Options, total=False):
    pause: int | None
    update: Any
    goto: str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]


class PutOptions(TypedDict, total=False):
    index: Literal[False] | Sequence[str]
    """The paths of the value to embed, or False for none."""
    ttl: float | None
    """In minutes. With None, the item never expires."""


class Event(NamedTuple):
    """One event of a run. For `restart` and `end`, the payload is all of the event's data."""

    id: int
    mode: StreamMode | Literal["restart", "end"]
    ns: list[str]
    """`node:task_id` for each subgraph that the event is inside."""
    payload: Any

    @property
    def text(self) -> str:
        """The text of a token or a message, and nothing for the events of other modes."""
        if self.mode != "messages":
            return ""
        content = self.payload[0].get("content") or ""
        if isinstance(content, str):
            return content
        return "".join(
            block if isinstance(block, str) else block.get("text", "")
            for block in content
            if isinstance(block, str) or block.get("type") == "text"
        )


@dataclass(frozen=True, kw_only=True)
class Model:
    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Fields that a newer server has added are left out."""
        readers = cls._readers()
        return cls(
            **{
                name: readers[name](value) if name in readers and value is not None else value
                for name, value in data.items()
                if name in cls.__dataclass_fields__
            }
        )

    @classmethod
    def _readers(cls) -> Mapping[str, Callable[[Any], Any]]:
        return _READERS


@dataclass(frozen=True, kw_only=True)
class Interrupt(Model):
    id: str
    value: Any
    response_schema: Any = None


@dataclass(frozen=True, kw_only=True)
class Item(Model):
    namespace: list[str]
    key: str
    value: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    score: float | None = None
    """The cosine between a search's query and the item, if it was ranked."""


@dataclass(frozen=True, kw_only=True)
class RunError(Model):
    type: str
    message: str
    node: str | None


@dataclass(frozen=True, kw_only=True)
class Run(Model):
    run_id: str
    thread_id: str
    graph: str
    status: RunStatus
    attempt: int
    metadata: dict[str, Any]
    stream_mode: list[StreamMode]
    """The modes that it records."""
    subgraphs: bool
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    output: Any
    """Once it has ended: the state that it left, or None if it changed nothing."""
    interrupts: list[Interrupt]
    error: RunError | None
    pause: int | None = None
    """Once it has ended: names where it left its thread."""

    @property
    def ended(self) -> bool:
        return self.status not in ("pending", "running")


@dataclass(frozen=True, kw_only=True)
class Thread(Model):
    thread_id: str
    graph: str | None
    status: ThreadStatus
    run_id: str | None
    """The run that holds it, or else the last one that changed it."""
    queued: int
    metadata: dict[str, Any]
    interrupts: list[Interrupt]
    error: RunError | None
    created_at: datetime
    updated_at: datetime
    pause: int | None = None
    """While no run holds it: names where it has stopped."""


@dataclass(frozen=True, kw_only=True)
class Task(Model):
    id: str
    name: str
    result: Any
    error: str | None
    interrupts: list[Interrupt]
    ns: str | None
    """For a subgraph: the `ns` under which its state and history are found."""
    state: State | None
    """For a subgraph, with `subgraphs=True`."""

    @classmethod
    def _readers(cls) -> Mapping[str, Callable[[Any], Any]]:
        return {**_READERS, "error": str}


@dataclass(frozen=True, kw_only=True)
class State(Model):
    values: Any
    next: list[str]
    tasks: list[Task]
    interrupts: list[Interrupt]
    checkpoint_id: str | None
    parent_checkpoint_id: str | None
    ns: str
    metadata: dict[str, Any]
    created_at: datetime | None
    pause: int | None = None
    """After an edit: names where that left the thread."""


@dataclass(frozen=True, kw_only=True)
class Graph(Model):
    name: str
    engine: str
    nodes: list[dict[str, Any]]
    edges: list[dict[str, Any]]
    mermaid: str
    schemas: dict[str, Any]
    """The JSON schemas of `input`, `output`, `state` and `context`."""


_READERS: Mapping[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("created_at", "started_at", "ended_at", "updated_at"), datetime.fromisoformat),
    "interrupts": lambda items: list(map(Interrupt.from_json, items)),
    "tasks": lambda items: list(map(Task.from_json, items)),
    "error": RunError.from_json,
    "state": State.from_json,
}
"""How to read each field that is more than its JSON."""
