"""What a request may say. Unknown fields are ignored, and null counts as absent."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, model_validator

from stepwire import MISSING, Durability
from stepwire_server.api.bodies import Count, Minutes
from stepwire_server.errors import Unsupported
from stepwire_server.model import IfBusy, ThreadTtl, TtlStrategy, from_minutes
from stepwire_server.storage.paging import Page


def unsupported(feature: str) -> Unsupported:
    return Unsupported("not_supported", f"Stepwire does not support {feature}.")


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Listed = BeforeValidator(_as_list)
Object: TypeAlias = Annotated[dict[str, Any], Field(default_factory=dict)]
Limit: TypeAlias = Annotated[int, Field(ge=1, le=1000)]
Offset: TypeAlias = Annotated[int, Field(ge=0, le=2**31 - 1)]
SortOrder: TypeAlias = Literal["asc", "desc"]
RunStatus: TypeAlias = Literal["pending", "running", "success", "error", "timeout", "interrupted"]
ThreadStatus: TypeAlias = Literal["idle", "busy", "interrupted", "error"]
Mode: TypeAlias = Literal[
    "values",
    "updates",
    "messages-tuple",
    "messages",
    "custom",
    "tasks",
    "checkpoints",
    "debug",
    "tools",
]


class Body(BaseModel):
    refused: ClassVar[Mapping[str, str]] = {}
    """Fields that ask for a feature that is missing, each with the feature's name."""

    @model_validator(mode="before")
    @classmethod
    def _given(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        for name in cls.refused.keys() & fields.keys():
            if fields[name]:
                raise unsupported(f"{cls.refused[name]}. Leave out {name!r}")
        return {name: value for name, value in fields.items() if value is not None}


class Paged(Body):
    limit: Limit = 10
    offset: Offset = 0

    @property
    def page(self) -> Page:
        return Page(self.limit, self.offset)


class Checkpoint(Body):
    checkpoint_id: str | None = None
    checkpoint_ns: str = ""


class AtCheckpoint(Body):
    checkpoint: Checkpoint | None = None
    checkpoint_id: str | None = None

    @property
    def address(self) -> tuple[str | None, str]:
        """The checkpoint's id, if one is named, and its namespace."""
        named = self.checkpoint
        checkpoint_id = self.checkpoint_id or (named and named.checkpoint_id)
        return checkpoint_id or None, named.checkpoint_ns if named else ""


class SendTo(Body):
    node: str
    input: Any = None


class Steering(Body):
    update: Any = None
    goto: Annotated[list[str | SendTo], Listed] | None = None


class RunCommand(Steering):
    resume: Any = Field(default_factory=lambda: MISSING)


class RunConfig(Body):
    recursion_limit: Count | None = None
    max_concurrency: Count | None = None
    configurable: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    tags: list[str] | None = None


class RunSettings(AtCheckpoint):
    """What both protocols can say about a run."""

    refused = {
        "webhook": "webhooks",
        "after_seconds": "scheduled runs",
        "feedback_keys": "LangSmith's feedback URLs",
        "langsmith_tracer": "choosing a LangSmith project for a run",
    }

    config: RunConfig | None = None
    context: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    multitask_strategy: IfBusy = Field(
        "enqueue", validation_alias=AliasChoices("multitask_strategy", "multitaskStrategy")
    )
    interrupt_before: Literal["*"] | list[str] | None = None
    interrupt_after: Literal["*"] | list[str] | None = None
    durability: Durability | None = None
    checkpoint_during: bool = True


class RunRequest(RunSettings):
    assistant_id: str
    input: Any = None
    command: RunCommand | None = None
    stream_mode: Annotated[list[Mode], Listed] | None = None
    stream_subgraphs: bool = False
    on_disconnect: Literal["cancel", "continue"] = "continue"
    on_completion: Literal["delete", "keep"] = "keep"
    if_not_exists: Literal["reject", "create"] = "reject"
    strict_resume: bool = True


class Update(Body):
    refused = {"command": "commands in supersteps"}

    values: Any = None
    as_node: str | None = None


class Superstep(Body):
    updates: list[Update]


class TimeToLive(Body):
    ttl: Minutes
    strategy: TtlStrategy = "delete"


class ThreadChanges(Body):
    metadata: Object
    ttl: TimeToLive | None = None

    @property
    def thread_ttl(self) -> ThreadTtl | None:
        return ThreadTtl(from_minutes(self.ttl.ttl), self.ttl.strategy) if self.ttl else None


class NewThread(ThreadChanges):
    thread_id: str | None = None
    if_exists: Literal["raise", "do_nothing"] = "raise"
    supersteps: list[Superstep] | None = None


class ThreadQuery(Paged):
    refused = {
        "values": "searching threads by their values",
        "extract": "extracting paths from threads",
    }

    metadata: Object
    ids: Annotated[list[str], Field(max_length=1000)] | None = None
    status: ThreadStatus | None = None
    sort_by: Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"] = (
        "created_at"
    )
    sort_order: SortOrder = "desc"
    select: list[str] | None = None


class StateQuery(AtCheckpoint):
    subgraphs: bool = False
    select: list[str] | None = None


class StateEdit(AtCheckpoint):
    values: Any = None
    as_node: str | None = None


def _checkpoint_id(before: Any) -> Any:
    """Clients name a checkpoint by its id, by a checkpoint object, or by a config."""
    if isinstance(before, dict):
        inner = before.get("configurable")
        return (inner if isinstance(inner, dict) else before).get("checkpoint_id")
    return before


class HistoryQuery(AtCheckpoint):
    limit: Limit = 10
    before: Annotated[str | None, BeforeValidator(_checkpoint_id)] = None
    metadata: Object
    select: list[str] | None = None


class AssistantQuery(Paged):
    metadata: Object
    graph_id: str | None = None
    name: str = ""
    sort_by: Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"] = "created_at"
    sort_order: SortOrder = "desc"
    select: list[str] | None = None


class ItemName(Body):
    namespace: tuple[str, ...] = ()
    key: str


class NewItem(ItemName):
    value: dict[str, Any]
    index: Literal[False] | list[str] | None = None
    ttl: Minutes | None = None


class ItemQuery(Paged):
    namespace_prefix: tuple[str, ...] = ()
    filter: dict[str, Any] | None = None
    query: str | None = None
    refresh_ttl: bool | None = None


class NamespaceQuery(Paged):
    limit: Limit = 100
    prefix: tuple[str, ...] = ()
    suffix: tuple[str, ...] = ()
    max_depth: Count | None = None


class Envelope(Body):
    """A command of the event protocol."""

    id: int
    method: str
    params: Object


class RunStart(RunSettings):
    assistant_id: str
    input: Any = None


class Answer(Body):
    interrupt_id: str
    response: Any = None


class Respond(RunSettings, Steering):
    interrupt_id: str | None = None
    response: Any = None
    responses: list[Answer] | None = None


_CHANNEL = r"^(values|updates|messages|tools|lifecycle|input|checkpoints|tasks|custom(:.+)?)$"


class SubscriptionQuery(Body):
    channels: Annotated[
        list[Annotated[str, Field(pattern=_CHANNEL)]], Field(min_length=1, max_length=1000)
    ]
    namespaces: Annotated[list[tuple[str, ...]], Field(max_length=1000)] | None = None
    depth: Offset | None = None
    since: Annotated[int, Field(ge=0, le=2**53)] = 0
