"""Event loops: running one, keeping one on a thread, and reaching one from another."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from threading import Thread
from typing import Any, TypeVar

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

T = TypeVar("T")

_MOST_THREADS = 1024
"""For `asyncio.to_thread` and the like in nodes, which by default would share a handful."""


def graph_runner() -> asyncio.Runner:
    """A runner whose loop suits users' graphs. Give that loop to `run_despite_exits`."""
    runner = asyncio.Runner(loop_factory=new_event_loop)
    runner.get_loop().set_default_executor(ThreadPoolExecutor(_MOST_THREADS, "stepwire-call"))
    return runner


def run_despite_exits(
    loop: asyncio.AbstractEventLoop, main: Coroutine[Any, Any, None], *also: type[BaseException]
) -> None:
    """Run `main` to its end, even if a node calls `sys.exit`, or raises one of `also`.

    A task that raises `SystemExit` also stops the event loop, and LangGraph gives nodes tasks of
    their own. The task has failed as any other would, so going on lets the error reach its run.
    """
    task = loop.create_task(main)
    while not task.done():
        with suppress(SystemExit, *also):
            loop.run_until_complete(task)
    task.result()


def run_on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
    """Await work that runs on another thread's loop. Cancelling the wait cancels the work."""
    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


class BackgroundTasks:
    """Tasks that outlive whoever starts them, and so get none of that caller's context."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work, context=Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def wait(self, seconds: float | None = None) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)

    def interrupt(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def cancel(self) -> None:
        """Cancel them, and wait until they have unwound."""
        self.interrupt()
        await self.wait()


class LoopThread:
    """An event loop with a thread to itself, so that it turns whatever other loops are doing."""

    def __init__(self, name: str) -> None:
        self.loop: asyncio.AbstractEventLoop = new_event_loop()
        self._stopping: asyncio.Future[None] = self.loop.create_future()
        self._thread = Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Start work from any thread, without the caller's context variables."""
        return Context().run(asyncio.run_coroutine_threadsafe, work, self.loop)

    def call_soon(self, callback: Callable[..., object], *arguments: Any) -> None:
        self.loop.call_soon_threadsafe(callback, *arguments, context=Context())

    def close(self) -> None:
        """Cancel what is left on the loop, and block until the thread has ended."""
        self.loop.call_soon_threadsafe(self._stopping.set_result, None)
        self._thread.join()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop):
            run_despite_exits(self.loop, self._until_stopped())

    async def _until_stopped(self) -> None:
        await self._stopping
