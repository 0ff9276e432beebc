"""A group of concurrent jobs with one owner, and a bound on how many run at once."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from contextvars import Context, copy_context
from operator import call
from threading import Lock
from typing import Any, TypeVar

from stepwire.scheduling.coroutines import in_copied_context
from stepwire.scheduling.schedulers import Scheduler, Signal

T = TypeVar("T")

_MOST_STARTING = 64


class BoundedTaskGroup:
    """Runs jobs on workers, in order. A worker that finishes a job takes the next that waits.

    Workers are started a few at a time, and only while jobs are still waiting. Ten thousand quick
    jobs thus share a few workers, and ten thousand that wait get one each.
    """

    __slots__ = ("_idle", "_jobs", "_limit", "_lock", "_starting", "_waiting", "_work", "workers")

    def __init__(self, scheduler: Scheduler, limit: float, idle: Signal) -> None:
        self.workers = 0
        self._starting = 0
        self._jobs = scheduler.jobs()
        self._limit = limit
        self._idle = idle
        self._waiting: deque[Any] = deque()
        self._work: deque[tuple[Callable[[Any], Any], Context]] = deque()
        """What to do with each waiting item. An object per job would busy the garbage collector."""
        self._lock = Lock()

    def add(self, job: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run a job, which must not raise, as soon as a worker is free. Safe from any thread."""
        self.add_each(call, [job])

    def add_each(self, work: Callable[[T], Coroutine[Any, Any, None]], items: Sequence[T]) -> None:
        with self._lock:
            self._waiting += items
            self._work += [(work, copy_context())] * len(items)
        self._start_workers()

    async def wait(self) -> None:
        while self.workers:
            await self._idle.wait()

    def cancel(self) -> None:
        self.drop_waiting()
        self._jobs.cancel()

    async def stop(self) -> None:
        self.cancel()
        await self._jobs.join()

    def drop_waiting(self) -> None:
        with self._lock:
            self._waiting.clear()
            self._work.clear()

    def _start_workers(self) -> None:
        with self._lock:
            wanted = min(len(self._waiting), _MOST_STARTING) - self._starting
            count = max(int(min(wanted, self._limit - self.workers)), 0)
            self.workers += count
            self._starting += count
        for _ in range(count):
            self._jobs.spawn(self._worker)

    async def _worker(self) -> None:
        is_new = True
        while True:
            with self._lock:
                self._starting -= is_new
                if not self._waiting:
                    self.workers -= 1
                    break
                item, (work, context) = self._waiting.popleft(), self._work.popleft()
            if is_new and len(self._waiting) > self._starting:
                self._start_workers()
            is_new = False
            await in_copied_context(work(item), context)
        if not self.workers:
            self._idle.set()
