"""What a client asks for, in the service's own terms."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from stepwire import MISSING, Durability
from stepwire.codec import decode, encode

IfBusy: TypeAlias = Literal["enqueue", "reject", "interrupt", "rollback"]

DEFAULT_MODES = ("values", "updates", "messages", "custom")


@dataclass(frozen=True)
class Caller:
    """Who is asking. Nodes see it as `runtime.server_info.user`."""

    identity: str = ""
    """The owner of all that the caller makes. It is empty on a server without credentials."""
    claims: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How a run executes. A resume starts from the options of the run that it follows."""

    stream_mode: list[str] | None = None
    subgraphs: bool = False
    recursion_limit: int | None = None
    max_concurrency: int | None = None
    configurable: dict[str, Any] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    context: Any = None
    metadata: dict[str, Any] = field(default_factory=dict)
    durability: Durability = "async"
    interrupt_before: list[str] | Literal["*"] | None = None
    interrupt_after: list[str] | Literal["*"] | None = None
    timeout: float | None = None
    checkpoint_id: str | None = None
    checkpoint_ns: str = ""
    if_busy: IfBusy = "enqueue"
    claims: dict[str, Any] = field(default_factory=dict)
    """The caller's."""
    extra: dict[str, Any] = field(default_factory=dict)
    """Whatever the API that took the request wants to remember of it."""

    @property
    def recorded_modes(self) -> frozenset[str]:
        return frozenset(self.stream_mode or DEFAULT_MODES)

    def encoded(self) -> bytes:
        given = vars(self).items()
        return encode({name: value for name, value in given if value != _DEFAULTS[name]})

    @staticmethod
    def decoded(data: bytes) -> RunOptions:
        return RunOptions(**decode(data))


_DEFAULTS = vars(RunOptions())


@dataclass(frozen=True)
class Idempotency:
    key: str
    fingerprint: bytes
    """A digest of the request, so that the key can't stand for another."""


@dataclass(frozen=True, kw_only=True)
class NewRun:
    graph: str
    input: Any
    """The graph's input, a `Command` without `resume`, or None to go on from the checkpoint."""
    thread_id: str | None = None
    options: RunOptions = field(default_factory=RunOptions)
    thread_metadata: Mapping[str, Any] = field(default_factory=dict)
    """Merged into the thread's."""
    create_thread: bool = True
    idempotency: Idempotency | None = None


@dataclass(frozen=True, kw_only=True)
class Resume:
    answer: Any = MISSING
    """For the one open interrupt."""
    answers: Mapping[str, Any] | None = None
    """By interrupt id."""
    update: Any = None
    goto: Any = ()
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Fields of `RunOptions`."""
    thread_metadata: Mapping[str, Any] = field(default_factory=dict)
    idempotency: Idempotency | None = None
