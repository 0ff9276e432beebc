"""What a server and an executor can ask of each other. Each request is typed by its result.

The server has none of the project's classes, so users' values reach it only as JSON, or as encoded
bytes that it stores unread. Every request bears repeating, as it is if an executor dies meanwhile.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar

from stepwire import Record, Span
from stepwire.store import Op, SearchOp
from stepwire_server.graphs.config_file import Project
from stepwire_server.graphs.info import GraphInfo
from stepwire_server.model import (
    Embedding,
    Fence,
    ItemChange,
    ItemName,
    ItemPlace,
    ItemScan,
    StoredItem,
)

T = TypeVar("T")


class Request(Generic[T]):
    pass


# Asked of an executor


class Value(NamedTuple):
    """A part of a client's request, with the graph's type that it must fit."""

    field: str
    shape: Literal["input", "state", "context"]
    value: Any


class ThreadRef(NamedTuple):
    """A thread, and the graph through which it is read."""

    graph: str
    owner: str
    id: str
    key: int
    newest: Sequence[Record] | None
    """The records of its newest checkpoint, if the server has them at hand."""
    max_bytes: int | None = None
    """A read is refused as `TooLarge` if the states that it would make may add up to more."""
    records: Sequence[Record] | None = None
    """All of its records, if those that are stored have yet to be converted."""


CheckpointRef: TypeAlias = dict[str, Any]
"""`thread_id`, and whichever of `checkpoint_ns`, `checkpoint_id` and `checkpoint_map` apply."""


class TaskView(NamedTuple):
    """The engine's `PregelTask`. A field that is `bytes` is JSON."""

    id: str
    name: str
    path: bytes
    error: str | None
    interrupts: bytes
    result: bytes
    checkpoint: CheckpointRef | None
    """Where its subgraph stands, if it has one."""
    state: StateView | None
    """That subgraph's state, if it was asked for."""


class StateView(NamedTuple):
    """The engine's `StateSnapshot`. A field that is `bytes` is JSON."""

    checkpoint: CheckpointRef
    parent: CheckpointRef | None = None
    created_at: str | None = None
    values: bytes = b"{}"
    metadata: bytes = b"null"
    next: Sequence[str] = ()
    tasks: Sequence[TaskView] = ()
    interrupts: bytes = b"[]"


class Edit(NamedTuple):
    """What an edit would do to a thread. The server stores it, if the thread has not moved."""

    made: CheckpointRef
    records: Sequence[Record]
    has_tasks: bool
    interrupts: bytes


@dataclass(frozen=True)
class LoadProject(Request[list[GraphInfo]]):
    project: Project | None
    """None stands for the bundled examples."""


@dataclass(frozen=True)
class CheckValues(Request[None]):
    graph: str
    values: Sequence[Value]


@dataclass(frozen=True)
class CheckAnswers(Request[None]):
    answers: Sequence[tuple[str, Any, Any]]
    """Each is an interrupt's id, its JSON schema, and the answer."""


@dataclass(frozen=True)
class DescribeGraph(Request[bytes]):
    """Its result is JSON."""

    graph: str
    part: Literal["outline", "drawing", "schemas"]
    """Nodes, edges and Mermaid text; the drawing in LangChain's form; or the JSON schemas."""
    xray: bool | int = False


@dataclass(frozen=True)
class ReadState(Request[StateView]):
    thread: ThreadRef
    checkpoint_id: str | None = None
    ns: str = ""
    subgraphs: bool = False


@dataclass(frozen=True)
class ReadHistory(Request[list[StateView]]):
    thread: ThreadRef
    ns: str
    limit: int
    before: str | None


@dataclass(frozen=True)
class EditState(Request[Edit]):
    thread: ThreadRef
    checkpoint_id: str | None
    ns: str
    supersteps: Sequence[Sequence[tuple[Any, ...]]]
    """Each update has the fields of a `StateUpdate`."""


@dataclass(frozen=True)
class UseStore(Request[bytes]):
    """A client's operation on its store, whose values may hold the project's classes."""

    owner: str
    op: Op


@dataclass(frozen=True)
class SearchStore(Request["SearchPart"]):
    """A client's search, or the rest of one."""

    owner: str
    op: SearchOp
    query: Embedding | str | None = None
    after: ItemPlace | None = None


class SearchPart(NamedTuple):
    items: Sequence[bytes]
    """Each as JSON."""
    rest: SearchStore | None


@dataclass(frozen=True)
class ReindexStore(Request[None]):
    owner: str


@dataclass(frozen=True)
class PruneThread(Request[list[Record]]):
    """Its result is the records that are to replace all of the thread's."""

    thread: ThreadRef
    is_resumable: bool
    namespaces: Mapping[str, str]
    """Each with the id of its newest checkpoint."""


@dataclass(frozen=True)
class ConvertThread(Request[list[Record]]):
    """Its result is the records that are to replace these, which an earlier release hosted."""

    graph: str
    thread_id: str
    records: Sequence[Record]


# Asked of the server


@dataclass(frozen=True, kw_only=True)
class StorageRequest(Request[T]):
    retry: bool
    """Whether to wait out an outage, as a run does. A client is refused instead."""


@dataclass(frozen=True)
class LoadRecords(StorageRequest[list[Record]]):
    thread_key: int
    span: Span


@dataclass(frozen=True)
class GetItem(StorageRequest[StoredItem | None]):
    owner: str
    path: str
    key: str


@dataclass(frozen=True)
class GetItems(StorageRequest[list[StoredItem]]):
    owner: str
    names: Sequence[ItemName]


@dataclass(frozen=True)
class ListItems(StorageRequest[list[StoredItem]]):
    """In the order of their places."""

    scan: ItemScan
    query: Embedding | str | None
    """It is still text if the project has no index."""
    offset: int
    """Only for a listing that is not ranked."""


@dataclass(frozen=True)
class ListStaleItems(StorageRequest[list[StoredItem]]):
    """Those that the embedder has yet to embed, by name."""

    scan: ItemScan
    embedder: str
    with_refused: bool


@dataclass(frozen=True)
class ListItemPaths(StorageRequest[list[str]]):
    owner: str


@dataclass(frozen=True)
class ChangeItems(StorageRequest[None]):
    owner: str
    changes: Sequence[ItemChange]
    fence: Fence | None
    """That of the attempt which makes them. A client needs none."""


@dataclass(frozen=True)
class RefreshItems(StorageRequest[None]):
    owner: str
    names: Sequence[ItemName]


@dataclass(frozen=True)
class SaveEmbeddings(StorageRequest[None]):
    owner: str
    embedded: Sequence[tuple[StoredItem, Embedding]]
