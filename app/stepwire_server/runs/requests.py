"""What a client asks for, in the service's own terms."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from stepwire import MISSING
from stepwire_server.model import RunOptions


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
    traceparent: str | None = None


@dataclass(frozen=True, kw_only=True)
class Resume:
    pause: int | None = None
    """The one that the caller saw, as `Thread.pause` or `Run.pause` gave it."""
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
    traceparent: str | None = None
