"""The `@task` calls of one attempt. They belong to it: it doesn't end before they have."""

from __future__ import annotations

import asyncio
from functools import partial
from typing import Any, Protocol

from stepwire.constants import Write
from stepwire.pregel.context import Caller
from stepwire.pregel.tasks import Task
from stepwire.scheduling import BoundedTaskGroup, Promise
from stepwire.signals import GraphBubbleUp, GraphDrained, GraphInterrupt, combined_signal
from stepwire.spec.nodes import PregelNode


class TaskRunner(Protocol):
    """The runner of a step, as a task that calls other tasks sees it."""

    def admit(self, task: Task) -> None:
        """Give a task its stored outcome, if it has one."""

    def concurrency(self, *, threaded: bool) -> float: ...

    async def run_call(self, task: Task, caller: Caller) -> None: ...


class Calls:
    def __init__(self, attempt: Caller, runner: TaskRunner) -> None:
        self._attempt = attempt
        self._runner = runner
        self._scheduler = scheduler = attempt.run.scheduler
        self._group = BoundedTaskGroup(
            scheduler, runner.concurrency(threaded=True), scheduler.signal()
        )
        self._made: list[tuple[Task, Promise]] = []

    def start(self, node: PregelNode, arguments: Any, number: int) -> Promise:
        """Run a call as a push task, unless its outcome is stored, and promise its result."""
        if not self._attempt.alive:
            raise asyncio.CancelledError
        task = self._attempt.task.child(node, arguments, number)
        promise = self._scheduler.promise()
        self._made.append((task, promise))
        self._runner.admit(task)
        if task.ended:
            _keep(promise, task)
        else:
            self._group.add(partial(self._run, task, promise))
        return promise

    async def wait(self, caller_signal: GraphBubbleUp | None = None) -> None:
        """Wait for the calls. If any paused or was drained, so is the caller."""
        await self._group.wait()
        errors = [task.error for task, _ in self._made]
        stops = [error for error in errors if isinstance(error, GraphInterrupt | GraphDrained)]
        if stops and (signal := combined_signal([*stops, caller_signal])):
            raise signal from None

    def extra_writes(self) -> list[Write]:
        """What the calls wrote to the state, which each has stored after its result."""
        return [write for task, _ in self._made for write in (task.writes or ())[1:]]

    async def stop(self) -> None:
        for _, promise in self._made:
            self._scheduler.on_loop(promise.cancel)
        await self._group.stop()

    async def _run(self, task: Task, promise: Promise) -> None:
        await self._runner.run_call(task, self._attempt)
        self._scheduler.on_loop(_keep, promise, task)


def _keep(promise: Promise, task: Task) -> None:
    if promise.done():
        return
    if task.error is not None:
        promise.set_exception(task.error)
        promise.exception()  # The caller is free to ignore it, without a warning from asyncio.
    elif task.writes:
        promise.set_result(task.writes[0][1])
    else:
        promise.cancel()
