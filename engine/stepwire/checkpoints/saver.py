"""The interface to a place that keeps checkpoints."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Future
from functools import cached_property
from typing import NamedTuple, TypeAlias, TypeVar

from stepwire.checkpoints.recent import RecentStates

T = TypeVar("T")

MaybeFuture: TypeAlias = T | Future[T]
"""A result, or a future of it. Blocking and async runs can both wait for either."""


class Record(NamedTuple):
    """A checkpoint if `task_id` is empty, and otherwise the part of its step that this names."""

    ns: str
    checkpoint_id: str
    task_id: str
    data: bytes


class Span(NamedTuple):
    """The newest `limit` checkpoints of a namespace, with ids from `oldest` to `newest`."""

    ns: str
    oldest: str | None = None
    newest: str | None = None
    limit: int | None = None
    with_steps: bool = True
    """Whether the records of their steps are wanted too."""


class BaseCheckpointSaver(ABC):
    """Keeps records. Its methods are called from any thread, and must not block for long.

    A saver that does I/O returns a `concurrent.futures.Future`.
    """

    @abstractmethod
    def save(self, thread_id: str, records: Sequence[Record]) -> MaybeFuture[None]:
        """Store the records, all or none, and no earlier than those of previous calls.

        A record replaces one with the same namespace, checkpoint and task. Records build on
        those before them: if a future fails, so must the thread's others that are still pending.
        """

    @abstractmethod
    def load(self, thread_id: str, span: Span) -> MaybeFuture[Sequence[Record]]:
        """The span's records, in any order. Checkpoint ids sort as plain strings, by age."""

    @abstractmethod
    def delete_thread(self, thread_id: str) -> MaybeFuture[None]:
        """Remove every record of the thread."""

    @cached_property
    def recent(self) -> RecentStates:
        """Spares a thread's next run the replay of its deltas."""
        return RecentStates()
