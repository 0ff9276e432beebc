"""The driver: the one execution path behind every way of calling a graph."""

from __future__ import annotations

import asyncio
import weakref
from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from threading import get_ident
from typing import Any, TypeVar

from stepwire.control import Interrupt
from stepwire.errors import (
    GraphDrained,
    GraphInterrupt,
    GraphRecursionError,
    ParentCommand,
    ThreadBusyError,
)
from stepwire.pregel import claims
from stepwire.pregel.context import RunContext
from stepwire.pregel.entry import enter
from stepwire.pregel.loop import PregelLoop
from stepwire.pregel.runner import PregelRunner
from stepwire.pregel.tasks import Task
from stepwire.scheduling import abandon, finish, stop_here, to_next_stop
from stepwire.streams.listeners import Listener, Shape
from stepwire.streams.reporter import Reporter
from stepwire.tracebacks import trim_traceback

Stream = TypeVar("Stream", AsyncGenerator[Any], Generator[Any])

_LIVE_MODES = frozenset({"custom", "messages"})


@dataclass(frozen=True, slots=True)
class RunResult:
    values: Any
    interrupts: tuple[Interrupt, ...] = ()
    paused: bool = False
    """Whether the run stopped at interrupts or at a breakpoint."""


class Run:
    """One call of one graph. It advances only while its events are being asked for."""

    def __init__(self, context: RunContext, input: Any, keys: str | Sequence[str]) -> None:
        self.context = context
        self._input = input
        self._report = Reporter(context, keys)
        self._loop: PregelLoop | None = None
        self._runner: PregelRunner | None = None
        self._pause: GraphInterrupt | None = None
        self._claim: Hashable = None
        self._outbox: deque[Any] = deque()
        self._pulled: Listener | None = None
        self._stream: Callable[[], object] | None = None
        self._reader: object = None
        """While an event is out: the thread or asyncio task that took it."""
        self._superseded = False

    def stream(self, listener: Listener, shape: Shape) -> AsyncGenerator[Any]:
        """The listener's events, each made by `shape(ns, mode, payload)`."""

        async def events() -> AsyncGenerator[Any]:
            driver = self._drive()
            try:
                while await to_next_stop(driver):
                    for event in self._deliver():
                        yield event
            except BaseException as error:
                await abandon(driver)
                trim_traceback(error)
                raise

        return self._pull(listener, shape, events())

    def blocking_stream(self, listener: Listener, shape: Shape) -> Generator[Any]:
        def events() -> Generator[Any]:
            driver = self._drive()
            try:
                while finish(to_next_stop(driver)):
                    yield from self._deliver()
            except BaseException as error:
                finish(abandon(driver))
                trim_traceback(error)
                raise

        return self._pull(listener, shape, events())

    async def complete(self) -> RunResult:
        await self._drive()
        return self.result()

    def result(self) -> RunResult:
        values = self._report.output(self._loop.cursor.channels) if self._loop else None
        if self._pause is None:
            return RunResult(values)
        return RunResult(values, self._pause.interrupts, paused=True)

    async def _drive(self) -> None:
        """Run to the end. At each `stop_here`, the stream's reader is given the outbox."""
        try:
            try:
                stop = await self._take_steps(*await self._begin())
            except Exception as error:
                stop = error
            stop = await self._end(stop)
            if self._outbox:
                await stop_here()
            if stop is not None:
                raise stop
        except BaseException as error:
            await self._close()
            trim_traceback(error)
            raise

    async def _take_steps(self, loop: PregelLoop, runner: PregelRunner) -> Exception | None:
        outbox, journal = self._outbox, loop.cursor.journal
        # Under `async`, the checkpoint that was just flushed may be stored during one step.
        lead = int(self.context.durability == "async")
        # Under `exit` no step waits for the saver, and a host has other work on its event loop.
        shares_loop = self.context.durability == "exit" and self.context.options.get("host_settles")
        while loop.tick():
            if outbox:
                await stop_here()
            if lone := self._launch(runner, loop.tasks):
                await runner.run_directly(lone)
            while runner.busy:
                await runner.wait()
                if outbox and runner.busy:
                    await stop_here()
            runner.conclude(loop.tasks)
            if outbox:
                await stop_here()
            if not self.context.alive:
                raise asyncio.CancelledError
            loop.after_tick()
            if journal and not journal.is_settled:
                await journal.settle(but_last=lead)
            elif shares_loop:
                await asyncio.sleep(0)
        if outbox and loop.status.startswith("interrupt"):
            await stop_here()  # A breakpoint counts as reported once its caller has read up to it.
        return self._reason_to_stop(loop)

    async def _begin(self) -> tuple[PregelLoop, PregelRunner]:
        context = self.context
        if context.thread and (not context.caller or context.remembers_calls):
            await self._claim_thread()
        try:
            cursor, has_input = await enter(context, self._input)
        except BaseException:
            context.journal = None  # A refused request leaves the thread untouched.
            raise
        self._input = None
        has_forked = cursor.checkpoint.source == "fork" and cursor.stored is None
        first_step = cursor.checkpoint.step + (0 if has_input or has_forked else 1)
        self._loop = loop = PregelLoop(context, cursor, self._report, first_step)
        self._runner = PregelRunner(context, loop.admit, loop.commit)
        if not has_input:
            self._report.values(cursor.channels)
        if cursor.journal and (not has_input or context.durability == "sync"):
            await cursor.journal.settle()  # No node acts on an answer that could still be lost.
        return loop, self._runner

    def _launch(self, runner: PregelRunner, tasks: Sequence[Task]) -> Task | None:
        """Start the tasks that have yet to end, or return the lone one, to be run directly."""
        if len(tasks) > 1 or tasks[0].repeated:
            if any(isinstance(task.error, GraphInterrupt) for task in tasks):
                runner.hold()
            tasks = [
                task
                for task in tasks
                if task.writes is None and not isinstance(task.error, GraphInterrupt)
            ]
        if len(tasks) == 1 and (not tasks[0].node.actions or self._may_stand_still(tasks[0])):
            return tasks[0]
        runner.start(tasks)
        return None

    def _may_stand_still(self, task: Task) -> bool:
        """Whether the driver has nothing to do, no events to deliver, while the task runs."""
        if self.context.graph.step_timeout:
            return False
        pulled = self._pulled
        return pulled is None or not (
            pulled.subgraphs or not _LIVE_MODES.isdisjoint(pulled.modes) or task.node.calls_tasks
        )

    def _reason_to_stop(self, loop: PregelLoop) -> Exception | None:
        if loop.status == "done":
            return None
        if loop.status == "draining":
            return GraphDrained(self.context.control.drain_reason or "")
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
            stop = ParentCommand(replace(stop.command, graph=None))
        elif stop is None and self.context.is_dispensable:
            self.context.journal = None
        await self._close()
        return stop

    def _pause_at(self, loop: PregelLoop, signal: GraphInterrupt) -> Exception | None:
        try:
            loop.pause(signal)
        except Exception as rejection:
            return rejection
        if self.context.caller:
            return signal
        self._pause = signal.with_traceback(None)
        return None

    async def _close(self) -> None:
        context = self.context
        if context.closed:
            return
        wanted, context.closed = context.alive, True
        try:
            if self._runner:
                await self._runner.stop()
            if context.journal and wanted:
                context.journal.flush()
                if not context.options.get("host_settles"):
                    await context.journal.settle()
                if self._claim:
                    context.journal.remember()
        finally:
            claims.release(self._claim, self)

    def _pull(self, listener: Listener, shape: Shape, stream: Stream) -> Stream:
        outbox = self._outbox

        def post(ns: tuple[str, ...], mode: str, payload: Any) -> None:
            outbox.append(shape(ns, mode, payload))
            if (runner := self._runner) and runner.wakeup:
                runner.wakeup.set()

        self._pulled = Listener(listener.modes, listener.subgraphs, post)
        self.context.listen(self._pulled)
        self.context.is_pulled = True
        self._stream = weakref.ref(stream)
        return stream

    def _deliver(self) -> Iterator[Any]:
        outbox, self._reader = self._outbox, _current_reader()
        while outbox:
            yield outbox.popleft()
            if self._superseded:
                raise ThreadBusyError(
                    f"Another run took thread {self.context.thread_id!r} while this stream was "
                    "left unread."
                )
        self._reader = None

    async def _claim_thread(self) -> None:
        context = self.context
        assert context.thread
        key = (id(context.thread.saver), context.thread_id, context.ns)
        previous = claims.claim(key, self, context.thread.thread_id)
        self._claim = key
        if isinstance(previous, Run):
            previous._superseded = previous.context.closed = True
            if previous._runner:
                previous._runner.cancel()
            for receipt in previous.context.journal.hand_over() if previous.context.journal else ():
                await context.scheduler.resolve(receipt)

    def is_abandoned(self) -> bool:
        """A stream is abandoned if it was dropped, or if its own reader starts another run."""
        if self._stream is not None and self._stream() is None:
            return True
        if self.context.caller and not self.context.caller.alive:
            return True
        return self._reader is not None and self._reader == _current_reader()


def _current_reader() -> object:
    loop = asyncio._get_running_loop()
    return (loop and asyncio.current_task(loop)) or get_ident()
