"""The two ways to wait: by blocking the thread, or by suspending on an event loop."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from threading import Lock, get_ident
from typing import Any, Protocol, TypeAlias, TypeVar

from stepwire.scheduling.coroutines import run_without_loop
from stepwire.scheduling.pool import POOL

T = TypeVar("T")
Work: TypeAlias = Callable[[], Coroutine[Any, Any, None]]
Promise: TypeAlias = Future[Any] | asyncio.Future[Any]

ABANDONED_CALLS: dict[object, float] = {}
"""Calls that run on after their caller was cancelled, since a thread can't be stopped. Each has the
time of that cancellation."""


class Signal(Protocol):
    """Wakes one waiter. It can be set from any thread, and is cleared by the wait it ends."""

    is_set: bool

    def set(self) -> None: ...

    async def wait(self, timeout: float | None = None) -> None: ...


class Jobs(Protocol):
    """Concurrent work that is stopped together."""

    def spawn(self, work: Work) -> None:
        """Start work, which must not raise, in a copy of the context. Safe from any thread."""

    def cancel(self) -> None: ...

    async def join(self) -> None:
        """Wait for cancelled work to unwind. Work on a thread can't be stopped, and runs on."""


class Scheduler(Protocol):
    blocking: bool

    @property
    def has_closed(self) -> bool:
        """Whether its event loop has, so that what waits there will never go on."""

    def signal(self) -> Signal: ...

    def jobs(self) -> Jobs: ...

    def call(self, function: Callable[[], T]) -> Awaitable[T]:
        """Call a function that may block."""

    def sleep(self, seconds: float) -> Awaitable[None]: ...

    def resolve(self, reply: Future[T] | T) -> Awaitable[T]:
        """Wait for a reply, if it is a future. Giving up the wait leaves the future alone."""

    def promise(self) -> Promise:
        """A future of the kind that the calling code can wait for."""

    def on_loop(self, callback: Callable[..., object], *args: Any) -> None:
        """Call back where it is safe to settle a promise: at once, if that is here."""


class _BlockingSignal:
    __slots__ = ("_lock", "is_set")

    def __init__(self) -> None:
        self.is_set = False
        self._lock = Lock()
        self._lock.acquire()

    def set(self) -> None:
        self.is_set = True
        if self._lock.locked():
            with suppress(RuntimeError):  # Another thread has just set it.
                self._lock.release()

    async def wait(self, timeout: float | None = None) -> None:
        self._lock.acquire(timeout=-1 if timeout is None else max(timeout, 0))
        self.is_set = False


class _BlockingJobs:
    def spawn(self, work: Work) -> None:
        POOL.submit(partial(copy_context().run, run_without_loop, work()))

    def cancel(self) -> None:
        pass

    async def join(self) -> None:
        pass


class _BlockingScheduler:
    def __init__(self) -> None:
        self.blocking = True
        self.has_closed = False

    def signal(self) -> Signal:
        return _BlockingSignal()

    def jobs(self) -> Jobs:
        return _BlockingJobs()

    async def call(self, function: Callable[[], T]) -> T:
        return function()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def resolve(self, reply: T | Future[T]) -> T:
        return reply.result() if isinstance(reply, Future) else reply

    def promise(self) -> Promise:
        return Future()

    def on_loop(self, callback: Callable[..., object], *args: Any) -> None:
        callback(*args)


BLOCKING: Scheduler = _BlockingScheduler()


class AsyncioScheduler:
    """Waits on the event loop on which it is first used. A stream may be made before that runs."""

    def __init__(self) -> None:
        self.blocking = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = 0

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        if self._loop is None:
            self._loop, self._thread = asyncio.get_running_loop(), get_ident()
        return self._loop

    @property
    def has_closed(self) -> bool:
        return self._loop is not None and self._loop.is_closed()

    def on_loop(self, callback: Callable[..., object], *args: Any) -> None:
        loop = self.loop
        if get_ident() == self._thread:
            callback(*args)
        else:
            with suppress(RuntimeError):  # The loop has closed, so nobody waits any more.
                loop.call_soon_threadsafe(callback, *args)

    def signal(self) -> Signal:
        return _AsyncioSignal(self)

    def jobs(self) -> Jobs:
        return _AsyncioJobs(self)

    def promise(self) -> Promise:
        loop = self.loop
        return loop.create_future() if get_ident() == self._thread else Future()

    async def call(self, function: Callable[[], T]) -> T:
        done = self.loop.create_future()
        results: list[T] = []
        errors: list[BaseException] = []

        def job() -> None:
            try:
                results.append(function())
            except BaseException as error:
                errors.append(error)
            ABANDONED_CALLS.pop(done, None)
            self.on_loop(_wake, done)

        POOL.submit(partial(copy_context().run, job))
        try:
            await done
        except asyncio.CancelledError:
            ABANDONED_CALLS[done] = time.monotonic()
            if results or errors:  # The job may have passed its own `pop`.
                ABANDONED_CALLS.pop(done, None)
            raise
        if errors:
            raise errors.pop()
        return results[0]

    def sleep(self, seconds: float) -> Awaitable[None]:
        return asyncio.sleep(seconds)

    async def resolve(self, reply: T | Future[T]) -> T:
        if not isinstance(reply, Future):
            return reply
        if not reply.done():
            done = self.loop.create_future()
            reply.add_done_callback(lambda _: self.on_loop(_wake, done))
            await done
        return reply.result()


class _AsyncioSignal:
    __slots__ = ("_scheduler", "_waiter", "is_set")

    def __init__(self, scheduler: AsyncioScheduler) -> None:
        self._scheduler = scheduler
        self.is_set = False
        self._waiter: asyncio.Future[None] | None = None

    def set(self) -> None:
        if not self.is_set:
            self.is_set = True
            if (waiter := self._waiter) is not None:
                self._scheduler.on_loop(_wake, waiter)

    async def wait(self, timeout: float | None = None) -> None:
        loop = self._scheduler.loop
        # The waiter is published before the flag is read, so a `set` on another thread is seen.
        self._waiter = waiter = loop.create_future()
        timer = None if timeout is None else loop.call_later(timeout, _wake, waiter)
        try:
            if not self.is_set:
                await waiter
        finally:
            self._waiter, self.is_set = None, False
            if timer is not None:
                timer.cancel()


class _AsyncioJobs:
    __slots__ = ("_cancelled", "_scheduler", "_tasks")

    def __init__(self, scheduler: AsyncioScheduler) -> None:
        self._scheduler = scheduler
        self._tasks: list[asyncio.Task[None]] = []
        self._cancelled = False

    def spawn(self, work: Work) -> None:
        self._scheduler.on_loop(self._start, work)

    def _start(self, work: Work) -> None:
        if not self._cancelled:
            self._tasks.append(self._scheduler.loop.create_task(work()))

    def cancel(self) -> None:
        if not self._cancelled:
            self._cancelled = True
            for task in self._tasks:
                self._scheduler.on_loop(task.cancel)

    async def join(self) -> None:
        if running := [task for task in self._tasks if not task.done()]:
            await asyncio.wait(running)


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
