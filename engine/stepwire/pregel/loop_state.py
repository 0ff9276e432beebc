"""Where a run stands on its thread."""

from __future__ import annotations

from collections.abc import Iterable

from stepwire.checkpoints.ids import CheckpointIds
from stepwire.checkpoints.journal import Journal
from stepwire.checkpoints.model import BreakpointState, Checkpoint, Outcome, PendingInput, Source
from stepwire.checkpoints.reader import StoredCheckpoint, ThreadReader
from stepwire.constants import Write
from stepwire.control import Interrupt
from stepwire.pregel import breakpoints
from stepwire.pregel.algo import prepare_next_tasks
from stepwire.pregel.breakpoints import BreakpointEvent
from stepwire.pregel.changes import Changes
from stepwire.pregel.channel_set import ChannelSet
from stepwire.pregel.tasks import Task
from stepwire.spec.tables import Tables

_ORIGIN = Checkpoint("", None, -2, "input", [], [], "", "")
"""Where a thread stands before its first checkpoint."""


class LoopState:
    """A checkpoint, the channels at it, and what is known of the step planned from it."""

    def __init__(self, tables: Tables, stored: StoredCheckpoint | None = None) -> None:
        self.channels = ChannelSet(tables)
        self.changes = Changes(self.channels)
        self.stored = stored
        """The checkpoint that was loaded, until the loop moves on from it."""
        self.checkpoint = _ORIGIN
        self.outcomes: dict[str, Outcome] = {}
        """By their tasks' slots."""
        self.pending: PendingInput | None = None
        self.journal: Journal | None = None
        self.ids = CheckpointIds()
        self.since: str | None = None
        """For a subgraph that stores nothing: its caller's `since`."""
        self._branch = ""
        if stored:
            self.checkpoint = stored.checkpoint
            self._branch = _branch_of(stored.checkpoint)
            self.changes.restore(stored)
            self.outcomes = self.changes.outcomes(stored.outcomes())
            self.pending = stored.pending_input()
            self.pending.writes = self.changes.writes(self.pending.writes)
            self.add_writes(self.pending.writes)
            for task in self.plan() if self.checkpoint.adopted else ():
                self.recognise(task)
                if task.node.handler:
                    self.recognise(task.child(task.node.handler, None))

    def recognise(self, task: Task) -> None:
        """In an adopted step, give a task the outcome that was imported under its id."""
        if outcome := self.outcomes.pop(task.id, None):
            self.outcomes.setdefault(task.slot, outcome)

    def open_journal(self, thread: ThreadReader, ns: str, after: Iterable[str]) -> Journal:
        """Record from here on, with ids that are newer than those in `after`."""
        for checkpoint_id in after:
            self.ids.stay_after(checkpoint_id)
        self.journal = Journal(thread, ns, self.stored, self.channels.tables.untracked)
        return self.journal

    def plan(self) -> list[Task]:
        return prepare_next_tasks(self.checkpoint, self.channels)

    def add_writes(self, writes: Iterable[Write]) -> None:
        """Apply writes that belong to no task. They add up, so each is a batch of its own."""
        for write in writes:
            self.channels.write((write,), ends_step=False)

    def advance(self, source: Source, tasks: Iterable[Task] = (), branch: str = "") -> Checkpoint:
        """Make the next checkpoint from the channels as they are now.

        Its tasks' ids depend on its branch and its step, and not on its own id. So they are the
        same if it is lost in a crash and made again. All but a step of the loop begin a branch.
        """
        last, channels = self.checkpoint, self.channels
        checkpoint_id = self.ids.next()
        if source != "loop":
            self._branch = branch or checkpoint_id
        step = last.step + 1
        seed = f"{self._branch}.{step}"
        point = Checkpoint(
            checkpoint_id, last.id, step, source, (), last.ran, seed, self.since or checkpoint_id
        )
        if self.journal:
            point.unseen = sorted(channels.unseen)
            point.ran = [task.node.name for task in tasks if task.index is None] or last.ran
            self.journal.checkpoint(point, channels.take_changes(), channels.sends)
        self.checkpoint = point
        self.stored = self.pending = None
        if self.outcomes:
            self.outcomes = {}
        return point

    def branch(self, source: Source) -> Checkpoint:
        """`advance` for a fork or an edit. No step has run, so the breakpoint stands as it did."""
        pause = self.breakpoint
        point = self.advance(source)
        self.pending = PendingInput(pause=pause)
        return point

    @property
    def breakpoint(self) -> BreakpointState | None:
        return self.pending.pause if self.pending else None

    def move_breakpoint(self, event: BreakpointEvent) -> None:
        pending = self.edit_pending_input()
        pending.pause = breakpoints.after(event, pending.pause)

    def edit_pending_input(self) -> PendingInput:
        """The step's pending input, to be changed in place. `save_pending_input` records it."""
        self.pending = self.pending or PendingInput()
        return self.pending

    def save_pending_input(self) -> None:
        if self.journal and self.pending:
            self.journal.add(self.journal.pending_input(self.pending))

    def last_outcome(self, task: Task) -> Outcome | None:
        """How a planned task last ended, or how its handler did if it was handed over."""
        outcome = self.outcomes.get(task.slot)
        if outcome and outcome.status == "failed" and task.node.handler:
            return self.outcomes.get(task.child(task.node.handler, None).slot, outcome)
        return outcome

    def open_interrupts(self, task: Task) -> tuple[Interrupt, ...]:
        """The task's unanswered questions. One whose answer led to a failure is open again."""
        outcome = self.last_outcome(task)
        if outcome is None or outcome.status == "done":
            return ()
        answers = self.pending.answers if self.pending and outcome.status == "paused" else {}
        return tuple(item for item in outcome.interrupts if item.id not in answers)

    @property
    def is_at_breakpoint(self) -> bool:
        """Whether the thread waits only to be told to go on."""
        pause, tasks = self.breakpoint, self.plan()
        waits = pause == "reported" or (pause == "passed" and bool(tasks) and not self.outcomes)
        return waits and not any(map(self.open_interrupts, tasks))

    @property
    def stopped_unannounced(self) -> bool:
        """Whether a drain or a crash stopped the thread here, before any breakpoint was shown."""
        return self.breakpoint in (None, "due") and not self.outcomes and bool(self.plan())


def _branch_of(point: Checkpoint) -> str:
    # A fork or an edit may have taken over the seed of the branch that it left.
    return point.id if point.source in ("fork", "update") else point.seed.rpartition(".")[0]
