"""The driver: the one execution path behind every way of calling a graph.

Invariants:
- One coroutine, `_drive`, takes a run from its entry to its end. Blocking calls, async calls and
  streams differ only in who advances it, and in the scheduler through which it waits.
- Whatever ends a run, `_close` stops its tasks, stores what it has done and frees its thread.
- No node acts on an answer that could still be lost, and a run is at most one step ahead of its
  saver (none under `sync`).

Take `stream()` on a graph of one node. The first `next()` advances `_drive`: it enters the thread,
plans a step and runs the node, whose update lands in the queue. `yield_to_reader` then suspends
`_drive`, and the reader gets that event. The second `next()` applies the step, finds nothing more
to plan, and closes the run. `invoke()` has no queue, so the same coroutine never suspends.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Generator, Hashable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, NamedTuple

from stepwire.control import Interrupt
from stepwire.errors import GraphRecursionError
from stepwire.pregel import claims
from stepwire.pregel.context import RunContext
from stepwire.pregel.entry import enter
from stepwire.pregel.loop import PregelLoop
from stepwire.pregel.messages_mode import note_old_messages
from stepwire.pregel.reporter import Reporter
from stepwire.pregel.runner import PregelRunner
from stepwire.pregel.stream_queue import StreamQueue
from stepwire.pregel.tasks import Task
from stepwire.scheduling import (
    abandon,
    reaches_yield,
    run_without_loop,
    to_next_yield,
    yield_to_reader,
)
from stepwire.signals import GraphDrained, GraphInterrupt, ParentCommand
from stepwire.tracebacks import trim_traceback


class RunResult(NamedTuple):
    values: Any
    interrupts: tuple[Interrupt, ...] = ()
    paused: bool = False
    """Whether the run stopped at interrupts or at a breakpoint."""


class Driver:
    """Drives one run of one graph. It advances only while its events are being asked for."""

    def __init__(
        self, context: RunContext, input: Any, keys: str | Sequence[str], queue: StreamQueue | None
    ) -> None:
        self.context = context
        self._input = input
        self._keys = keys
        self._loop: PregelLoop | None = None
        self._runner: PregelRunner | None = None
        self._pause: GraphInterrupt | None = None
        self._claim: Hashable = None
        self._queue = queue

    def stream(self) -> AsyncGenerator[Any]:
        queue = self._queue
        assert queue

        async def events() -> AsyncGenerator[Any]:
            steps = self._drive()
            try:
                while await to_next_yield(steps):
                    unread = queue.lend()
                    while unread:
                        yield unread.popleft()
                    queue.take_back()
            except BaseException as error:
                await abandon(steps)
                trim_traceback(error)
                raise

        return queue.read_by(events())

    def blocking_stream(self) -> Generator[Any]:
        queue = self._queue
        assert queue

        def events() -> Generator[Any]:
            steps = self._drive()
            try:
                while reaches_yield(steps):
                    unread = queue.lend()
                    while unread:
                        yield unread.popleft()
                    queue.take_back()
            except BaseException as error:
                run_without_loop(abandon(steps))
                trim_traceback(error)
                raise

        return queue.read_by(events())

    async def complete(self) -> RunResult:
        await self._drive()
        return self.result()

    def result(self) -> RunResult:
        values = self._loop.report.output(self._loop.state.channels) if self._loop else None
        if self._pause is None:
            return RunResult(values)
        return RunResult(values, self._pause.interrupts, paused=True)

    async def _drive(self) -> None:
        """Run to the end. At each `yield_to_reader`, the stream's reader is given the queue."""
        try:
            try:
                stop = await self._take_steps(*await self._begin())
            except Exception as error:
                stop = error
            stop = await self._end(stop)
            if self._queue and self._queue.events:
                await yield_to_reader()
            if stop is not None:
                dialect = self.context.graph.dialect
                raise dialect.adapt_error(stop) if dialect else stop
        except BaseException as error:
            await self._close()
            trim_traceback(error)
            raise

    async def _take_steps(self, loop: PregelLoop, runner: PregelRunner) -> Exception | None:
        unread, journal = self._queue.events if self._queue else (), loop.state.journal
        # Under `async`, the checkpoint that was just flushed may be stored during one step.
        lead = int(self.context.durability == "async")
        host_settles = self.context.options.get("host_settles")
        # Under `exit` no step waits for the saver, and a host has other work on its event loop.
        shares_loop = host_settles and self.context.durability == "exit"
        while loop.tick():
            if unread:
                await yield_to_reader()
            if lone := self._launch(runner, loop.tasks):
                await runner.run_directly(lone)
            else:
                while runner.busy:
                    await runner.wait()
                    if unread and runner.busy:
                        await yield_to_reader()
            runner.conclude(loop.tasks)
            if unread:
                await yield_to_reader()
            if not self.context.alive:
                raise asyncio.CancelledError
            loop.after_tick()
            if journal and not journal.is_saved and not (host_settles and loop.has_finished):
                await journal.wait_saved(but_last=lead)
            elif shares_loop:
                await asyncio.sleep(0)
        if unread and loop.status.startswith("interrupt"):
            # A breakpoint counts as reported once its caller has read up to it.
            await yield_to_reader()
        return self._reason_to_stop(loop)

    async def _begin(self) -> tuple[PregelLoop, PregelRunner]:
        context = self.context
        if context.place.thread and (not context.caller or context.remembers_calls):
            await self._claim_thread()
        loop_state, has_input, resumption = await enter(context, self._input)
        context.begin(loop_state.journal, resumption)
        self._input = None
        if "messages" in context.modes:
            note_old_messages(context, loop_state.channels.values.values())
        has_forked = loop_state.checkpoint.source == "fork" and loop_state.stored is None
        first_step = loop_state.checkpoint.step + (0 if has_input or has_forked else 1)
        self._loop = loop = PregelLoop(
            context,
            loop_state,
            Reporter(context, self._keys),
            first_step,
            is_pulled=bool(self._queue),
        )
        self._runner = PregelRunner(context, loop.admit, loop.commit)
        if not has_input:
            loop.report.values(loop_state.channels)
            if context.graph.dialect:
                await context.graph.dialect.on_resume(context, loop_state.checkpoint.id)
        if loop_state.journal and (not has_input or context.durability == "sync"):
            # No node acts on an answer that could still be lost.
            await loop_state.journal.wait_saved()
        return loop, self._runner

    def _launch(self, runner: PregelRunner, tasks: Sequence[Task]) -> Task | None:
        """Start the tasks that have yet to end, or return the lone one, to be run directly."""
        if tasks[0].repeated:  # Then they all are, and some may have a stored outcome.
            if any(isinstance(task.error, GraphInterrupt) for task in tasks):
                runner.note_paused()
            tasks = [
                task
                for task in tasks
                if task.writes is None and not isinstance(task.error, GraphInterrupt)
            ]
        if len(tasks) == 1 and (not tasks[0].node.actions or self._may_stand_still(tasks[0])):
            return tasks[0]
        if self._queue:
            self._queue.wakeup = runner.wakeup
        runner.start(tasks)
        return None

    def _may_stand_still(self, task: Task) -> bool:
        """Whether the driver has nothing to do, no events to deliver, while the task runs."""
        if self.context.graph.step_timeout:
            return False
        return self._queue is None or not (self._queue.is_live or task.node.calls_tasks)

    def _reason_to_stop(self, loop: PregelLoop) -> Exception | None:
        if loop.status == "done":
            return None
        if loop.status == "draining":
            return GraphDrained(self.context.resources.control.drain_reason or "")
        if loop.status == "out_of_steps":
            return GraphRecursionError(
                f"Recursion limit of {self.context.recursion_limit} reached without hitting a "
                'stop condition. To raise the limit, pass config={"recursion_limit": …}.'
            )
        return GraphInterrupt()

    async def _end(self, stop: Exception | None) -> Exception | None:
        """Store the end of the run, and return what its caller is to be told by an exception."""
        if isinstance(stop, GraphInterrupt) and self._loop:
            stop = self._pause_at(self._loop, stop)
        elif isinstance(stop, ParentCommand) and self.context.caller:
            stop = ParentCommand(*(replace(command, graph=None) for command in stop.commands))
        await self._close(stores=stop is not None or not self._is_dispensable())
        if self._pause and (loop := self._loop) and (dialect := self.context.graph.dialect):
            paused_at = loop.state.checkpoint.id
            await dialect.on_pause(self.context, paused_at, loop.status, self._pause.interrupts)
        return stop

    def _is_dispensable(self) -> bool:
        """Under `exit`, a subgraph that runs from start to end leaves nothing behind."""
        context = self.context
        if context.durability != "exit" or not context.caller or context.remembers_calls:
            return False
        return context.journal is not None and context.journal.is_new

    def _pause_at(self, loop: PregelLoop, signal: GraphInterrupt) -> Exception | None:
        try:
            loop.pause(signal)
        except Exception as rejection:
            return rejection
        if self.context.caller:
            return signal
        self._pause = signal.with_traceback(None)
        return None

    async def _close(self, *, stores: bool = True) -> None:
        context = self.context
        if context.closed:
            return
        wanted = stores and context.alive
        context.close()
        try:
            if self._runner:
                await self._runner.stop()
            if context.journal and wanted:
                context.journal.flush()
                if not context.options.get("host_settles"):
                    await context.journal.wait_saved()
                if self._claim:
                    context.journal.remember()
        finally:
            claims.release(self._claim, self)

    async def _claim_thread(self) -> None:
        context = self.context
        assert context.place.thread
        key = (id(context.place.thread.saver), context.place.thread_id, context.place.ns)
        previous = claims.claim(key, self, context.place.thread.thread_id)
        self._claim = key
        for receipt in previous.yield_thread(context.place.thread.thread_id) if previous else ():
            await context.scheduler.resolve(receipt)

    def yield_thread(self, thread_id: str) -> Iterable[Future[Any]]:
        self.context.close()
        if self._queue:
            self._queue.supersede(thread_id)
        if self._runner:
            self._runner.cancel()
        return self.context.journal.hand_over() if self.context.journal else ()

    def is_abandoned(self) -> bool:
        if self.context.caller and not self.context.caller.alive:
            return True
        return self._queue is not None and self._queue.is_abandoned()
