"""Runs a step's tasks, and commits each as it ends."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from math import inf
from time import monotonic

from stepwire.errors import NodeCancelledError
from stepwire.pregel.attempts import is_recoverable, run_cached, run_with_retry
from stepwire.pregel.context import Caller, RunContext
from stepwire.pregel.tasks import Task
from stepwire.scheduling import BoundedTaskGroup, Signal, in_copied_context
from stepwire.signals import GraphBubbleUp, combined_signal
from stepwire.tracebacks import blame

_MOST_THREADS = 512
"""How many sync tasks of one step run at once, unless `max_concurrency` says otherwise."""


class PregelRunner:
    """`admit` gives a task its stored outcome, if it has one. `commit` records a new outcome."""

    def __init__(
        self, run: RunContext, admit: Callable[[Task], None], commit: Callable[[Task], None]
    ) -> None:
        self._admit = admit
        self._run = run
        self._commit = commit
        self._group: BoundedTaskGroup | None = None
        self._failure: BaseException | None = None
        self._stopped_short = False
        self._deadline = inf

    @cached_property
    def wakeup(self) -> Signal:
        """Set when the step's tasks have ended or one has failed, and by whoever else cares to."""
        return self._run.scheduler.signal()

    def admit(self, task: Task) -> None:
        self._admit(task)

    def run_directly(self, task: Task) -> Awaitable[None]:
        """Run a lone task on the caller's own thread, or in its own asyncio task."""
        return self.run_task(task) if task.node.is_inert else in_copied_context(self.run_task(task))

    def start(self, tasks: Sequence[Task]) -> None:
        """Start the tasks in the background. `wait` while `busy`, then `conclude`."""
        scheduler, timeout = self._run.scheduler, self._run.graph.step_timeout
        self._deadline = monotonic() + timeout if timeout else inf
        nodes = {task.node for task in tasks}
        threaded = any(action.coroutine is None for node in nodes for action in node.actions)
        self._group = BoundedTaskGroup(scheduler, self.concurrency(threaded=threaded), self.wakeup)
        self._group.add_each(self.run_task, tasks)

    def concurrency(self, *, threaded: bool) -> float:
        threaded = threaded or self._run.scheduler.blocking
        return self._run.max_concurrency or (_MOST_THREADS if threaded else inf)

    @property
    def busy(self) -> bool:
        return self._group is not None and self._group.workers > 0 and self._failure is None

    async def wait(self) -> None:
        if self._deadline == inf:
            await self.wakeup.wait()
        elif (left := self._deadline - monotonic()) > 0:
            await self.wakeup.wait(left)
        else:
            raise TimeoutError(
                f"A step outlasted its step_timeout of {self._run.graph.step_timeout} s."
            )

    def conclude(self, tasks: Sequence[Task]) -> None:
        """Raise what keeps the step from ending: a failure, a drain, or its interrupts."""
        if self._failure is not None:
            raise self._failure
        self._group = None
        if self._stopped_short and (
            signal := combined_signal((task.handler or task).error for task in tasks)
        ):
            raise signal

    def note_paused(self) -> None:
        """Note that a task was not started because it is still paused."""
        self._stopped_short = True

    def cancel(self) -> None:
        if self._group:
            self._group.cancel()

    async def stop(self) -> None:
        if self._group:
            await self._group.stop()

    async def run_call(self, task: Task, caller: Caller) -> None:
        """Run a task for the attempt that called it, whose progress its end is."""
        if caller.alive:
            await self.run_task(task, caller)
        caller.note_progress()

    async def run_task(self, task: Task, caller: Caller | None = None) -> None:
        """Run a task to its outcome, and commit that unless the task was abandoned meanwhile.

        A task's error is for its `caller` to deal with, and without one for the step.
        """
        run, node = self._run, task.node
        owner = caller or run
        try:
            if task.error is None and not run.closed:
                if node.cache and run.resources.cache is not None:
                    writes = await run_cached(task, run, self, run.resources.cache, node.cache)
                elif node.is_inert:
                    writes = node.write(task.read())
                else:
                    writes = await run_with_retry(task, run, self)
                if owner.alive:
                    task.writes = writes
                    self._commit(task)
        except asyncio.CancelledError as error:
            if owner.alive and not _being_cancelled(run):
                failure = NodeCancelledError(node.name)
                failure.__cause__ = error
                self._fail(task, failure)
            elif not run.scheduler.blocking:
                raise
        except GeneratorExit as error:
            if run.scheduler.has_closed:  # The task is being collected, and nobody waits for it.
                raise
            if owner.alive:
                self._fail(task, _catchable(error, node.name) if caller else error)
        except BaseException as error:
            if owner.alive:
                self._fail(task, error)
        if task.error is not None and caller is None:
            await self._follow_up(task, task.error)

    async def _follow_up(self, task: Task, error: BaseException) -> None:
        if task.node.handler and is_recoverable(error):
            task.handler = task.child(task.node.handler, task.arg)
            self.admit(task.handler)
            if task.handler.writes is None:
                await self.run_task(task.handler)
            return
        self._stopped_short = True
        if _is_failure(error):
            self._abort(error)

    def _fail(self, task: Task, error: BaseException) -> None:
        task.writes, task.error = None, error
        if _is_failure(error):
            blame(error, task.node.name, task.id)
        else:
            error.__traceback__ = None  # Its frames would keep the state alive, in a cycle.
        try:
            self._commit(task)
        except Exception as unstorable:
            if not _is_failure(error):
                self._fail(task, unstorable)

    def _abort(self, error: BaseException) -> None:
        self._failure = self._failure or error
        if self._group:
            if self._run.max_concurrency:  # Without a bound, all the tasks count as started.
                self._group.drop_waiting()
            self.wakeup.set()


def _is_failure(error: BaseException) -> bool:
    return not isinstance(error, GraphBubbleUp)


def _catchable(error: GeneratorExit, node: str) -> Exception:
    """Coming out of a future, `GeneratorExit` would close every coroutine that waits for it."""
    failure = RuntimeError(f"Task {node!r} raised GeneratorExit.")
    failure.__cause__ = error
    return failure


def _being_cancelled(run: RunContext) -> bool:
    current = None if run.scheduler.blocking else asyncio.current_task()
    return current is not None and current.cancelling() > 0
