"""The messages between a server and an executor. They hold only plain values and bytes.

One attempt at a run goes like this, where each number counts the reports so far:

    server                                executor
    Assignment      ------------------>   the graph starts
                    <------------------   Report 1: events, and a checkpoint's records
    commits them
    Stored 1        ------------------>   the step that waited for that checkpoint goes on
    Drain or Abort  ------------------>   only if the run is to stop early
                    <------------------   Report 2, Ended
    commits the rest, with the run's end

Messages arrive in order, so the server has every event before the checkpoint that follows it. An
executor decides nothing that lasts: it can be killed at any point, and the run then goes on from
what the server has stored.

Whatever needs an answer is a `Call`, in either direction. `calls.py` lists those.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from stepwire_server.model import EventFields, RunStatus

if TYPE_CHECKING:
    from stepwire_server.settings import Settings

RecordFields: TypeAlias = tuple[str, str, str, bytes]
"""Those of the engine's `Record`."""

EXIT_SECONDS = 3
"""How long an executor's process may take to exit once its server has hung up."""


class Launch(NamedTuple):
    """The command line of an executor's process: two descriptors, and the settings it needs."""

    socket_fd: int
    lifeline_fd: int
    log_format: str
    log_level: str
    max_event_backlog_bytes: int
    max_state_bytes: int
    executor_timeout_seconds: float


class Limits(NamedTuple):
    """The settings that an executor enforces."""

    max_event_backlog_bytes: int
    max_state_bytes: int
    executor_timeout_seconds: float

    @staticmethod
    def among(settings: Settings | Launch) -> Limits:
        return Limits._make(getattr(settings, name) for name in Limits._fields)


class Assignment(NamedTuple):
    """Execute one attempt at a run."""

    key: int
    """Names the attempt in every later message."""
    run_id: str
    attempt: int
    graph: str
    owner: str
    thread_id: str
    thread_key: int
    epoch: int
    options: bytes
    input: bytes | None
    """Encoded, or None if an earlier attempt has applied it."""
    newest: Sequence[RecordFields]
    """The records of the thread's newest checkpoint."""
    last_event_id: int
    drain_reason: str | None = None


class Drain(NamedTuple):
    """Stop once the step that is under way has ended."""

    key: int
    reason: str


class Abort(NamedTuple):
    """Stop now. With an `error` the run has failed, and without one it was cancelled."""

    key: int
    error: bytes | None

    @property
    def ending(self) -> Ended:
        return Ended(self.key, "error" if self.error else "cancelled", error=self.error)


class Stored(NamedTuple):
    """The attempt's first so many reports are committed."""

    key: int
    reports: int


class Rejected(NamedTuple):
    """A report could not be stored, and no later one will be."""

    key: int


class Report(NamedTuple):
    """All that the attempt has produced since its last report."""

    key: int
    events: Sequence[EventFields]
    records: Sequence[RecordFields]
    saves: int
    """How often the engine has saved in this attempt so far."""
    step_seconds: Sequence[float]


def is_progress(saves: int) -> bool:
    """An attempt's first save may only note where it goes on from."""
    return saves > 1


class Ended(NamedTuple):
    """The graph has stopped, and the attempt reports nothing more."""

    key: int
    status: RunStatus
    output: bytes | None = None
    """For a graph that returned, unless it is the payload of the last `values` event."""
    interrupts: bytes = b"[]"
    error: bytes | None = None


class Heartbeat(NamedTuple):
    """The loop on which graphs run is turning."""


class Unfit(NamedTuple):
    """The executor asks to be replaced."""

    cause: str


class Call(NamedTuple):
    id: int
    request: bytes


class Answer(NamedTuple):
    id: int
    result: bytes
    failed: bool


Message: TypeAlias = tuple[Any, ...]

MESSAGES: Sequence[Any] = (
    *(Assignment, Drain, Abort, Stored, Rejected),
    *(Report, Ended, Heartbeat, Unfit),
    *(Call, Answer),
)
"""A message crosses as its place in this list, and its fields."""
