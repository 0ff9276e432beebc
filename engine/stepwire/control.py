"""The values with which nodes and callers steer a run."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, ClassVar, Generic, Literal, TypeVar

from stepwire.constants import MISSING
from stepwire.policies import Timeout

Destination = TypeVar("Destination", bound=Hashable)


@dataclass(slots=True, unsafe_hash=True, repr=False)
class Send:
    """Run `node` in the next step, with `arg` as its input in place of the state."""

    node: str
    arg: Any
    _: KW_ONLY
    timeout: Timeout | None = None

    def __repr__(self) -> str:
        return f"Send(node={self.node!r}, arg={self.arg!r})"


@dataclass(frozen=True, kw_only=True, repr=False)
class Command(Generic[Destination]):
    """Update the state, choose the next nodes or answer an interrupt, in one value.

    `resume` is one answer, or a dict from interrupt ids to answers. With `graph=Command.PARENT`,
    a subgraph's node ends the subgraph and hands the command to the graph above.
    """

    PARENT: ClassVar[str] = "__parent__"

    graph: str | None = None
    update: Any = None
    resume: Any = MISSING
    goto: Send | Destination | Sequence[Send | Destination] = ()

    def __repr__(self) -> str:
        given = ((item, getattr(self, item.name)) for item in fields(self))
        shown = (f"{item.name}={value!r}" for item, value in given if value is not item.default)
        return f"Command({', '.join(shown)})"


@dataclass(frozen=True, slots=True)
class Interrupt:
    """A question that a node asked. Its id is the same each time that question is asked again."""

    value: Any
    id: str = "placeholder-id"
    _: KW_ONLY
    response_schema: Any = None


@dataclass(frozen=True, slots=True)
class Overwrite:
    """Replace a key's value, bypassing its reducer."""

    value: Any
    type: Literal["__overwrite__"] = field(default="__overwrite__", repr=False)


class RunControl:
    """Asks a run to stop at its next step boundary. Safe to use from any thread."""

    __slots__ = ("drain_reason",)

    def __init__(self) -> None:
        self.drain_reason: str | None = None

    def request_drain(self, reason: str = "shutdown") -> None:
        self.drain_reason = reason

    @property
    def drain_requested(self) -> bool:
        return self.drain_reason is not None
