"""The faults that the engine reports."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


class StepwireError(Exception):
    """The root of every fault that the engine reports."""


class InvalidGraphError(StepwireError, ValueError):
    """A graph can't run as it was built."""


class InvalidUpdateError(StepwireError):
    """A write, or a route, doesn't fit the graph's state or its nodes."""


class EmptyChannelError(StepwireError):
    """A channel was read while it held no value."""


class EmptyInputError(StepwireError):
    """A run was given no input, and has no checkpoint to go on from."""


class CheckpointNotFoundError(StepwireError, ValueError):
    """A config names a checkpoint that its thread doesn't have."""


class GraphChangedError(StepwireError):
    """A thread waits on a node or a join that the graph no longer has."""


class ThreadBusyError(StepwireError, RuntimeError):
    """Another run is writing to the thread."""


class CodecError(StepwireError, TypeError):
    """A value can't be stored, or a stored one can't be read back."""


class RecordedError(StepwireError):
    """Stands for a node's error from an earlier run, of which only the text was stored."""


class GraphRecursionError(StepwireError, RecursionError):
    """A run took more steps than `recursion_limit` allows."""


class UnknownInterruptError(StepwireError, RuntimeError):
    """An answer matches no open interrupt, or could be for more than one."""

    def __init__(
        self,
        message: str,
        *,
        reason: Literal["not_pending", "ambiguous"] = "not_pending",
        interrupt_ids: Sequence[str] = (),
        pending_ids: Sequence[str] = (),
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.interrupt_ids = tuple(interrupt_ids)
        self.pending_ids = tuple(pending_ids)


class NodeCancelledError(StepwireError, RuntimeError):
    """A node raised `CancelledError`, though nobody had cancelled its run."""

    def __init__(self, node: str, message: str | None = None) -> None:
        super().__init__(
            message or f"Node {node!r} raised CancelledError, though its run was not cancelled."
        )
        self.node = node


class NodeTimeoutError(StepwireError):
    """One attempt of a node ran, or stayed silent, for longer than its `TimeoutPolicy` allows."""

    def __init__(
        self,
        node: str,
        elapsed: float,
        *,
        kind: Literal["idle", "run"],
        idle_timeout: float | None = None,
        run_timeout: float | None = None,
    ) -> None:
        self.node = node
        self.elapsed = elapsed
        self.kind = kind
        self.idle_timeout = idle_timeout
        self.run_timeout = run_timeout
        self.timeout = idle_timeout if kind == "idle" else run_timeout
        super().__init__(
            f"Node {node!r} exceeded its {kind} timeout of {self.timeout} s, after {elapsed:.3f} s."
        )


@dataclass(frozen=True, slots=True)
class NodeError:
    """What an error handler is told: the node that failed for good, and its exception."""

    node: str
    error: BaseException
