"""Executes runs in this process."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextvars import Context
from functools import partial

from stepwire_server.dispatch.attempt import Attempt
from stepwire_server.dispatch.crash_loops import CrashLoopGuard
from stepwire_server.model import Run, Thread
from stepwire_server.runs import lifecycle
from stepwire_server.runs.parts import Parts
from stepwire_server.storage.transaction import Transaction

log = logging.getLogger(__name__)


class Attempts:
    def __init__(self, parts: Parts, on_vacancy: Callable[[], None]) -> None:
        self.active: dict[str, Attempt] = {}
        self.stopping = False
        self.suspects = CrashLoopGuard(parts.settings.max_crashes)
        self._on_vacancy = on_vacancy
        self._parts = parts
        self._tasks: dict[Attempt, asyncio.Task[None]] = {}

    def claim(self, tx: Transaction, thread: Thread, run: Run) -> bool:
        """Take the thread's holder, to start executing it once the transaction is committed."""
        crashed = run.status == "running"
        if not lifecycle.claim(tx, thread, run, self._parts.settings.max_crashes):
            return False
        tx.after_commit.append(partial(self._start, thread, run, crashed=crashed))
        return True

    async def take(self, run: Run) -> Attempt | None:
        """Start an attempt at a run that holds its thread, superseding any that is under way.

        None means that the run has moved on since it was read, or that it must wait for others.
        """
        if not await self.suspects.admit(run):
            return None
        try:
            return await self._claim(run)
        finally:
            if run.id not in self.active:
                self.suspects.clear(run.id)

    async def join(self, execution: Attempt) -> None:
        if task := self._tasks.get(execution):
            await asyncio.wait([task])

    def notice(self, run: Run) -> None:
        if execution := self.active.get(run.id):
            execution.notice(run)
            if not run.crashes:
                self.suspects.clear(run.id)

    def abort(self, run_id: str) -> None:
        if execution := self.active.get(run_id):
            execution.abort()

    async def stop(self) -> None:
        """Drain every run. One that outlasts the grace period is left as a crash would leave it."""
        self.stopping = True
        for execution in self._tasks:
            execution.suspend()
        # A claim that is being committed starts its run, already suspended, before this returns.
        await self._parts.storage.committer.idle(seconds=1)
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=self._parts.settings.grace_seconds)
        if self._tasks:
            log.warning(
                "%d runs outlasted the grace period, and will be recovered.", len(self._tasks)
            )
            for task in self._tasks.values():
                task.cancel()
            await asyncio.wait(self._tasks.values(), timeout=1)

    async def _claim(self, run: Run) -> Attempt | None:
        def claim(tx: Transaction) -> bool:
            thread, current = tx.thread(run.thread_key), tx.run(run.id)
            if self.stopping or not thread or not current or thread.holder != run.id:
                return False
            if (own := self.active.get(run.id)) and own.run.attempt == current.attempt:
                return False
            # Another claim has come between, and this one would take it for a crash.
            return current.attempt == run.attempt and self.claim(tx, thread, current)

        committer = self._parts.storage.committer
        claimed = await committer.change(claim, run.thread_key, run.id, retry=True)
        return self.active.get(run.id) if claimed else None

    def _start(self, thread: Thread, run: Run, *, crashed: bool) -> None:
        self.abort(run.id)
        self.active[run.id] = execution = Attempt(self._parts, thread, run, crashed=crashed)
        if self.stopping:
            execution.suspend()
        self._tasks[execution] = asyncio.create_task(self._perform(execution), context=Context())

    async def _perform(self, execution: Attempt) -> None:
        run_id = execution.run.id
        try:
            await execution.perform()
        except Exception:
            log.exception("Run %s could not be ended. The next start recovers it.", run_id)
        finally:
            del self._tasks[execution]
            if self.active.get(run_id) is execution:
                del self.active[run_id]
                self.suspects.clear(run_id)
            self._parts.hub.publish(run_id)
            self._on_vacancy()
