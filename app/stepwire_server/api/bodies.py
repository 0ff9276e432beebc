"""What a request may say."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from stepwire import MISSING, Durability, Send, StreamMode
from stepwire.store import LONGEST_TTL
from stepwire_server.model import IfBusy
from stepwire_server.runs.validation import THREAD_ID

Count: TypeAlias = Annotated[int, Field(ge=1, le=2**31 - 1)]
Seconds: TypeAlias = Annotated[float, Field(gt=0, le=10**8)]
Minutes: TypeAlias = Annotated[float, Field(gt=0, le=LONGEST_TTL, strict=True)]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


StreamModes: TypeAlias = Annotated[
    list[StreamMode],
    Field(min_length=1),
    BeforeValidator(_as_list, json_schema_input_type=StreamMode | list[StreamMode]),
]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class RunConfig(Body):
    recursion_limit: Count | None = None
    """The most steps that the run may take."""
    max_concurrency: Count | None = None
    """The most tasks that run at once."""
    configurable: dict[str, Any] | None = None
    """Reaches nodes in their `config`. It is never sent back."""
    tags: list[str] | None = None


class Options(Body):
    stream_mode: StreamModes | None = None
    """The modes to record and show. Without it, four are recorded and `values` is shown."""
    subgraphs: bool | None = None
    """Record the events of subgraphs too."""
    config: RunConfig | None = None
    context: dict[str, Any] | None = None
    """Reaches nodes as `runtime.context`. It is never sent back."""
    metadata: dict[str, Any] | None = None
    durability: Durability | None = None
    interrupt_before: list[str] | Literal["*"] | None = None
    interrupt_after: list[str] | Literal["*"] | None = None
    checkpoint_id: Annotated[str, Field(min_length=1)] | None = None
    """Fork from this checkpoint of the thread."""
    timeout: Seconds | None = None
    """End the run in `error` if an attempt takes longer, in seconds."""

    def given(self) -> dict[str, Any]:
        """The options that the request names, as fields of `RunOptions`."""
        options = {name: getattr(self, name) for name in self.model_fields_set & _OPTION_NAMES}
        if self.config:
            options |= vars(self.config)
        return {name: value for name, value in options.items() if value is not None}


_OPTION_NAMES = Options.model_fields.keys() - {"config"}


class RunRequest(Options):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "graph": "briefing",
                    "input": {"query": "Oslo"},
                    "stream_mode": ["updates", "custom"],
                }
            ]
        }
    )

    graph: str
    input: Any = None
    """The graph's input. Without it, the run goes on from the thread's checkpoint."""
    thread_id: Annotated[str, Field(json_schema_extra={"pattern": f"^{THREAD_ID}$"})] | None = None
    """The thread is made if this is absent or new. It takes on the run's metadata."""
    if_busy: IfBusy = "enqueue"
    """What to do if the thread has a run under way."""


class SendTo(Body):
    node: str
    input: Any = None


class ResumeRequest(Options):
    """Options default to those of the run that stopped."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"resume": "yes"}, {}]})

    pause: Annotated[int, Field(ge=0, le=2**53 - 1)] | None = None
    """As the run or the thread gave it. If the thread has moved since, the answer is a 409."""
    resume: Any = None
    """The answer to the one open interrupt. Null is an answer too."""
    answers: Annotated[dict[str, Any], Field(min_length=1)] | None = None
    """Answers by interrupt id. Repeating them can't answer a later question."""
    update: Any = None
    """Written to the state first."""
    goto: str | SendTo | list[str | SendTo] | None = None
    """Nodes to run in the next step, besides those that are due."""

    @model_validator(mode="after")
    def _answers_one_way(self) -> Self:
        if self.answers and self.answer is not MISSING:
            raise ValueError("give either resume or answers, not both")
        return self

    @property
    def answer(self) -> Any:
        return self.resume if "resume" in self.model_fields_set else MISSING

    @property
    def destinations(self) -> Any:
        given = self.goto if isinstance(self.goto, list) else [self.goto] if self.goto else []
        return tuple(to if isinstance(to, str) else Send(to.node, to.input) for to in given)


class DrainRequest(Body):
    reason: Annotated[str, Field(max_length=1000)] = "requested"
    """What nodes read as `runtime.drain_reason`."""


class CancelRequest(Body):
    rollback: bool = False
    """Also remove the run's checkpoints, so that the thread is as it was before."""


class EditRequest(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"values": {"query": "Bergen"}}]})

    values: Any
    """An update, as a node would return it."""
    as_node: str | None = None
    """The node whose edges decide what runs next. By default the one that ran last."""
    checkpoint_id: str | None = None
    """Branch off from this checkpoint, not from the latest."""
    ns: str = ""
    """Edit this subgraph's state."""


class ItemRequest(Body):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"namespace": ["memories"], "key": "food", "value": {"text": "Likes pizza"}}
            ]
        }
    )

    namespace: list[str]
    """Labels, none of which is empty or has a period."""
    key: str
    value: dict[str, Any]
    index: Literal[False] | list[str] | None = None
    """The paths of the value to embed, or false for none. By default the project's `fields`."""
    ttl: Minutes | None = None
    """Minutes from its last use until it expires. Null is never. By default as configured."""


class SearchRequest(Body):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"namespace_prefix": ["memories"], "query": "dinner"}]}
    )

    namespace_prefix: list[str] = Field(default_factory=list)
    query: str | None = None
    """Ranks the items by meaning, if the project has a `store.index`."""
    filter: dict[str, Any] | None = None
    """Keys that the value must match. `$eq`, `$ne`, `$gt`, `$gte`, `$lt` and `$lte` compare."""
    limit: Annotated[int, Field(ge=1, le=1000)] = 10
    offset: Annotated[int, Field(ge=0, le=2**31 - 1)] = 0
    refresh_ttl: bool | None = None
    """Whether the items' times to live start again. By default as configured."""
