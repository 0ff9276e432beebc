"""What a node can know of the run that it is in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias, TypeVar

from stepwire.control import RunControl

if TYPE_CHECKING:
    from stepwire.store import BaseStore

Context = TypeVar("Context")

StreamWriter: TypeAlias = Callable[[Any], None]


@dataclass(frozen=True, slots=True)
class ExecutionInfo:
    checkpoint_id: str
    checkpoint_ns: str
    task_id: str
    """The same on each retry, resume or recovery of the task, so it is an idempotency key."""
    thread_id: str | None = None
    run_id: str | None = None
    node_attempt: int = 1
    node_first_attempt_time: float | None = None


@dataclass(frozen=True, slots=True)
class ServerInfo:
    """What the service that hosts the run says of it. No request can set it."""

    assistant_id: str
    graph_id: str
    user: Any = None


def _ignore(*_: Any) -> None:
    pass


@dataclass(frozen=True, slots=True, kw_only=True)
class Runtime(Generic[Context]):
    context: Context = None  # type: ignore[assignment]
    store: BaseStore | None = None
    stream_writer: StreamWriter = _ignore
    heartbeat: Callable[[], None] = _ignore
    """Tells an idle timeout that the node is making progress."""
    previous: Any = None
    execution_info: ExecutionInfo | None = None
    server_info: ServerInfo | None = None
    control: RunControl | None = None

    @property
    def drain_requested(self) -> bool:
        return self.drain_reason is not None

    @property
    def drain_reason(self) -> str | None:
        return self.control.drain_reason if self.control else None

    def override(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def merge(self, other: Self) -> Self:
        """A copy that takes whatever `other` has set."""
        given = ((field, getattr(other, field.name)) for field in fields(other))
        return replace(self, **{f.name: value for f, value in given if value is not f.default})
