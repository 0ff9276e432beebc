"""Decides what runs in each step, and records what came of it.

Invariants:
- A step's writes are applied together or not at all, so a stored checkpoint is always readable.
- Each task's outcome is recorded as it ends. A task with a stored result doesn't run again.
- A paused task runs again only if one of its questions was answered, or the caller said "go on".

Take a step with the tasks `quote` and `approve`, of which `approve` asks. `tick` plans both,
`commit` stores "done" and "paused", and `pause` ends the run at the same checkpoint. On the resume
`tick` plans both again, and gives `quote` its stored writes. Only `approve` runs. `after_tick` then
applies the writes of both, and moves to the next checkpoint.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, Literal

from stepwire.answers import refused_for
from stepwire.checkpoints.model import Outcome
from stepwire.errors import CodecError, GraphChangedError, RecordedError
from stepwire.pregel import breakpoints
from stepwire.pregel.algo import apply_writes, prepare_next_tasks, writes_of
from stepwire.pregel.context import RunContext
from stepwire.pregel.loop_state import LoopState
from stepwire.pregel.messages_mode import note_old_messages
from stepwire.pregel.reporter import Reporter
from stepwire.pregel.tasks import Task
from stepwire.signals import GraphBubbleUp, GraphInterrupt

Status = Literal[
    "input", "pending", "done", "draining", "interrupt_before", "interrupt_after", "out_of_steps"
]


class PregelLoop:
    """A driver calls `tick`, runs `tasks`, and calls `after_tick`, until `tick` says no."""

    def __init__(
        self,
        run: RunContext,
        loop_state: LoopState,
        reporter: Reporter,
        first_step: int,
        *,
        is_pulled: bool,
    ) -> None:
        """A run `is_pulled` if it stands still while its caller deals with an event."""
        self._is_pulled = is_pulled
        self.status: Status = "input"
        self.tasks: Sequence[Task] = ()
        self.state = loop_state
        self._run = run
        self.report = reporter
        self._last_step = first_step + run.recursion_limit + 1
        self._before = breakpoints.chosen(
            run.options.get("interrupt_before"), run.graph.interrupt_before_nodes
        )
        self._after = breakpoints.chosen(
            run.options.get("interrupt_after"), run.graph.interrupt_after_nodes
        )
        self._eager = run.durability != "exit"
        # A subgraph that stores nothing starts over, but those below it may have checkpoints.
        self._starts_over = bool(not loop_state.journal and run.caller and run.caller.task.repeated)
        self._resumed = loop_state.checkpoint.source == "fork" or loop_state.stored is not None

    def tick(self) -> bool:
        """Plan the next step, and say whether there is one to run."""
        loop_state, run = self.state, self._run
        pause = loop_state.breakpoint if loop_state.pending else None
        step = loop_state.checkpoint.step + 1
        if managed := loop_state.channels.tables.managed:
            loop_state.channels.values.update(
                {name: how(step, self._last_step) for name, how in managed.items()}
            )
        self.tasks = tasks = prepare_next_tasks(loop_state.checkpoint, loop_state.channels)
        if self.report.shows_checkpoints:
            self.report.checkpoint(loop_state, tasks)
        if step > self._last_step and pause != "due":
            return self._stop("out_of_steps")
        if pause == "due" or pause == "reported":
            return self._stop("interrupt_after" if pause == "due" else "interrupt_before")
        if not tasks:
            if at_end := loop_state.channels.tables.at_end:
                at_end(loop_state.channels.used)
            return self._stop("done")
        if self._before and pause != "passed" and breakpoints.guards(self._before, tasks):
            return self._stop("interrupt_before")
        # A subgraph that stores nothing would start over, so the drain is left to its parent.
        if run.resources.control.drain_reason is not None and (
            loop_state.journal or not run.caller
        ):
            return self._stop("draining")
        tasks[0].alone = len(tasks) == 1
        if self.report.shows_tasks:
            self.report.started(tasks)
        if self._resumed:
            for task in tasks:
                task.repeated = True
                self._restore(task)
        self.status = "pending"
        return True

    def after_tick(self) -> None:
        """Apply the step's writes together, and move to the checkpoint that they make."""
        loop_state, tasks = self.state, self.tasks
        try:
            updated = apply_writes(loop_state.channels, writes_of(tasks))
            loop_state.advance("loop", tasks)
        except Exception as error:
            self._reject(error)
            raise
        self._resumed = self._starts_over
        self.report.values_changed(loop_state.channels, updated)
        if self._after and breakpoints.guards(self._after, tasks):
            self.status = "interrupt_after"
            loop_state.move_breakpoint("guarded node ran")
            loop_state.save_pending_input()
        if loop_state.journal and self._eager:
            loop_state.journal.flush()

    @property
    def has_finished(self) -> bool:
        """Whether the last step left nothing to plan."""
        return not (self.state.channels.unseen or self.state.channels.sends)

    def admit(self, task: Task) -> None:
        """Take in a task that arose during the step: a `@task` call, or an error handler."""
        if task.index is not None and self.report.shows_tasks:
            self.report.started([task])
        if task.checkpoint.adopted:
            self.state.recognise(task)
        self._restore(task)

    def commit(self, task: Task) -> None:
        """Store how a task ended, and tell the stream."""
        journal, record = self.state.journal, None
        if task.error is not None and (unused := self._unused_answers(task)) is not None:
            self._withdraw(unused)
        elif journal and (outcome := self._outcome(task)):
            try:
                record = journal.outcome(task.slot, outcome)
            except CodecError:
                if task.node.must_store or task.error is not None:
                    raise
        if self._run.modes:
            self.report.ended(task)
        if journal is None or record is None:
            return
        if not self._eager:
            journal.add(record)
        elif task.alone and task.error is None and not self._is_pulled:
            journal.defer(record)  # The next checkpoint follows at once, and one save takes both.
        else:
            journal.flush(record)

    def pause(self, signal: GraphInterrupt) -> None:
        """End the run at a breakpoint or at its tasks' interrupts."""
        loop_state, run = self.state, self._run
        at_breakpoint = self.status != "pending"
        if at_breakpoint or signal.checkpoints:
            loop_state.move_breakpoint("run paused")
            loop_state.save_pending_input()
        if run.caller:
            if loop_state.journal:
                signal.checkpoints[run.place.ns] = loop_state.checkpoint.id
            return
        if not at_breakpoint and (writes := writes_of(self.tasks)):
            # The caller sees the finished tasks' work, though their step is not over.
            try:
                updated = apply_writes(loop_state.channels, writes)
            except Exception as error:
                self._reject(error)
                raise
            self.report.values_changed(loop_state.channels, updated)
        self.report.paused(signal.interrupts)

    def _stop(self, status: Status) -> bool:
        self.status = status
        return False

    def _unused_answers(self, task: Task) -> list[str] | None:
        """If a task's error only refuses its resume: the ids whose answers it could not take."""
        if interrupt_id := refused_for(task.error):
            return [interrupt_id]
        if isinstance(task.error, GraphChangedError):
            earlier = self.state.outcomes.get(task.slot)
            return [item.id for item in earlier.interrupts] if earlier else []
        return None

    def _withdraw(self, interrupt_ids: list[str]) -> None:
        """Forget answers, which leaves their task paused as it was."""
        answers = self.state.pending.answers if self.state.pending else {}
        for interrupt_id in answers.keys() & interrupt_ids:
            del answers[interrupt_id]
            self.state.save_pending_input()

    def _restore(self, task: Task) -> None:
        stored = self.state.outcomes.get(task.slot) if self.state.outcomes else None
        if stored is None:
            return
        task.asked = stored.interrupts
        if stored.status == "done":
            task.writes, task.cached = list(stored.writes), True
        elif stored.status == "failed" and task.node.handler:
            task.error = RecordedError(stored.error)
        elif stored.status == "paused" and self._still_waits(stored):
            task.error = signal = GraphInterrupt(stored.interrupts)
            signal.checkpoints |= stored.paused_at or {}
        if self._run.modes:
            self.report.restored(task)
        if task.writes and "messages" in self._run.modes and not task.node.hidden:
            note_old_messages(self._run, [value for _, value in task.writes])

    def _still_waits(self, paused: Outcome) -> bool:
        """A pause at a subgraph's breakpoint has no interrupts, and the subgraph decides."""
        resumption = self._run.resumption
        answered = any(item.id in resumption.answers for item in paused.interrupts)
        return bool(paused.interrupts) and not answered and not resumption.asks_again

    def _outcome(self, task: Task) -> Outcome | None:
        error = task.error
        if error is None:
            outcome = Outcome("done", task.writes or ())
        elif isinstance(error, GraphInterrupt):
            outcome = Outcome("paused", (), None, error.interrupts, error.checkpoints or None)
        elif isinstance(error, GraphBubbleUp) or not isinstance(error, Exception):
            return None
        else:
            outcome = Outcome("failed", error=repr(error))
        return outcome.after(self.state.outcomes.get(task.slot)) if self._resumed else outcome

    def _reject(self, error: Exception) -> None:
        """Turn writes that can't be applied into failures, so that the thread stays readable."""
        journal = self.state.journal
        if journal is None:
            return
        keys = _rejected_keys(error, self.state.channels.rejected)
        done = [task.handler or task for task in self.tasks if (task.handler or task).writes]
        culprits = [task for task in done if any(name in keys for name, _ in task.writes or ())]
        for task in culprits or done:
            task.writes, task.error = None, error
            if outcome := self._outcome(task):
                journal.add(journal.outcome(task.slot, outcome))


def _rejected_keys(error: Exception, channel: str | None) -> Collection[Any]:
    if channel is None and hasattr(error, "errors"):
        return {key for problem in error.errors() for key in problem["loc"][:1]}
    return {channel}
