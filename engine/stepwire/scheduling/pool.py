"""The threads on which sync nodes run.

Sync nodes mostly wait, and may wait for each other, so the pool has no upper bound: a run limits
how many it uses. Workers are woken one at a time, each waking the next only if jobs are still
queued. A thousand quick jobs thus share a few threads, and a thousand that block get one each.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable
from threading import Lock, Thread

_IDLE_SECONDS = 60


class ThreadPool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: deque[Callable[[], object]] = deque()
        self._parked: list[Lock] = []
        self._waking = False
        self._lock = Lock()

    def submit(self, job: Callable[[], object]) -> None:
        """Run a job, which must not raise."""
        with self._lock:
            self._jobs.append(job)
            self._wake_one()

    def _wake_one(self) -> None:
        if self._waking:
            return
        if self._parked:
            self._parked.pop().release()
        else:
            # A daemon, because a node that was abandoned must not keep the process alive.
            Thread(target=self._work, name="stepwire-node", daemon=True).start()
        self._waking = True

    def _work(self) -> None:
        bell = Lock()
        bell.acquire()
        while True:
            job = self._next_job(bell, just_woken=True)
            while job is not None:
                job()
                job = self._next_job(bell, just_woken=False)
            if not bell.acquire(timeout=_IDLE_SECONDS) and self._retire(bell):
                return

    def _next_job(self, bell: Lock, *, just_woken: bool) -> Callable[[], object] | None:
        with self._lock:
            if just_woken:
                self._waking = False
            if not self._jobs:
                self._parked.append(bell)
                return None
            job = self._jobs.popleft()
            if self._jobs:
                self._wake_one()
            return job

    def _retire(self, bell: Lock) -> bool:
        with self._lock:
            if bell.acquire(blocking=False):
                return False
            self._parked.remove(bell)
            return True


POOL = ThreadPool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=POOL.reset)
