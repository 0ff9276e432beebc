"""A group of concurrent jobs with one owner, and a bound on how many run at once."""

from __future__ import annotations

from collections import deque
from functools import partial
from threading import Lock

from stepwire.scheduling.coroutines import isolated
from stepwire.scheduling.schedulers import Scheduler, Signal, Work


class Crew:
    """Runs work in lanes. A lane that has finished its job takes the next one that is waiting."""

    __slots__ = ("_idle", "_jobs", "_limit", "_lock", "_waiting", "lanes")

    def __init__(self, scheduler: Scheduler, limit: float, idle: Signal) -> None:
        self.lanes = 0
        self._jobs = scheduler.jobs()
        self._limit = limit
        self._idle = idle
        self._waiting: deque[Work] = deque()
        self._lock = Lock()

    def add(self, work: Work) -> None:
        """Run work, which must not raise, as soon as a lane is free. Safe from any thread."""
        with self._lock:
            if self.lanes >= self._limit:
                self._waiting.append(work)
                return
            self.lanes += 1
        self._jobs.spawn(partial(self._lane, work))

    async def finish(self) -> None:
        while self.lanes:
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

    async def _lane(self, first: Work) -> None:
        work: Work | None = first
        while work is not None:
            await isolated(work())
            with self._lock:
                work = self._waiting.popleft() if self._waiting else None
                if work is None:
                    self.lanes -= 1
        if not self.lanes:
            self._idle.set()
