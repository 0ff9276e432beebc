"""What is kept of a step: its starting checkpoint, its tasks' outcomes, its pending input."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from stepwire.checkpoints.adopted import Adopted
from stepwire.constants import Write
from stepwire.control import Interrupt

Source = Literal["input", "loop", "update", "fork"]
BreakpointState = Literal["due", "reported", "passed"]


@dataclass(slots=True)
class Checkpoint:
    """A place between two steps. The channels' values are kept beside it."""

    id: str
    parent_id: str | None
    step: int
    source: Source
    unseen: Sequence[str]
    """The trigger channels whose version is newer than the one that their nodes last saw."""
    ran: list[str]
    """The nodes of the last step that had pull tasks."""
    seed: str
    """What its tasks' ids derive from: its branch and step, or those of one that it takes over."""
    since: str
    """A subgraph checkpoint older than this id belongs to another execution of those tasks."""
    counts_all_calls: bool = False
    """Begun by format 1 or by LangGraph, which number concurrent calls too in the order made."""
    adopted: Adopted | None = None

    def take_over(self, origin: Checkpoint) -> None:
        """Have this step's tasks be those of another, with their ids and their calls' ids."""
        self.seed, self.counts_all_calls = origin.seed, origin.counts_all_calls
        self.adopted = origin.adopted


class Provenance(NamedTuple):
    """Who made a checkpoint: the same for all those that one run stores in one namespace."""

    metadata: dict[str, Any]
    parents: dict[str, str]
    """The checkpoint at which each graph above stood, by namespace."""
    caller: str
    """The id of the task that called this subgraph."""


@dataclass(slots=True)
class Outcome:
    """How a task last ended. One that went on after a pause or an error remembers it."""

    status: Literal["done", "paused", "failed"]
    writes: Sequence[Write] = ()
    error: str | None = None
    interrupts: Sequence[Interrupt] = ()
    paused_at: dict[str, str] | None = None
    """The checkpoints at which its subgraphs paused, by namespace."""

    def after(self, earlier: Outcome | None) -> Outcome:
        if earlier is not None:
            self.error = self.error or earlier.error
            if self.status != "paused":
                self.interrupts, self.paused_at = earlier.interrupts, earlier.paused_at
        return self


@dataclass(slots=True)
class PendingInput:
    """What callers have added to a step: writes, answers, a breakpoint's state.

    The root graph's pending input holds the answers for every subgraph below it, so that a resume
    is one write.
    """

    writes: list[Write] = field(default_factory=list)
    answers: dict[str, Any] = field(default_factory=dict)
    pause: BreakpointState | None = None
