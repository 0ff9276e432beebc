"""Executes runs in this process."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextvars import Context
from functools import partial

from stepwire_server.runs import lifecycle
from stepwire_server.runs.execution import Execution
from stepwire_server.runs.parts import Parts
from stepwire_server.runs.suspects import Suspects
from stepwire_server.storage.rows import Run, Thread
from stepwire_server.storage.transaction import Transaction

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, parts: Parts, on_vacancy: Callable[[], None]) -> None:
        self.executions: dict[str, Execution] = {}
        self.stopping = False
        self.suspects = Suspects(parts.settings.max_crashes)
        self._on_vacancy = on_vacancy
        self._parts = parts
        self._tasks: dict[Execution, asyncio.Task[None]] = {}

    def claim(self, tx: Transaction, thread: Thread, run: Run) -> bool:
        """Take the thread's holder, to start executing it once the transaction is committed."""
        crashed = run.status == "running"
        if not lifecycle.claim(tx, thread, run, self._parts.settings.max_crashes):
            return False
        tx.after_commit.append(partial(self._start, thread, run, crashed=crashed))
        return True

    async def take(self, run: Run) -> Execution | None:
        """Start an attempt at a run that holds its thread, superseding any that is under way.

        None means that the run has moved on since it was read, or that it must wait for others.
        """
        if not await self.suspects.admit(run):
            return None
        try:
            return await self._claim(run)
        finally:
            if run.id not in self.executions:
                self.suspects.clear(run.id)

    async def join(self, execution: Execution) -> None:
        if task := self._tasks.get(execution):
            await asyncio.wait([task])

    def notice(self, run: Run) -> None:
        if execution := self.executions.get(run.id):
            execution.notice(run)
            if not run.crashes:
                self.suspects.clear(run.id)

    def abort(self, run_id: str) -> None:
        if execution := self.executions.get(run_id):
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

    async def _claim(self, run: Run) -> Execution | None:
        def claim(tx: Transaction) -> bool:
            thread, current = tx.thread(run.thread_key), tx.run(run.id)
            if self.stopping or not thread or not current or thread.holder != run.id:
                return False
            if (own := self.executions.get(run.id)) and own.run.attempt == current.attempt:
                return False
            # Another claim has come between, and this one would take it for a crash.
            return current.attempt == run.attempt and self.claim(tx, thread, current)

        committer = self._parts.storage.committer
        claimed = await committer.change(claim, run.thread_key, run.id, patient=True)
        return self.executions.get(run.id) if claimed else None

    def _start(self, thread: Thread, run: Run, *, crashed: bool) -> None:
        self.abort(run.id)
        self.executions[run.id] = execution = Execution(self._parts, thread, run, crashed=crashed)
        if self.stopping:
            execution.suspend()
        self._tasks[execution] = asyncio.create_task(self._perform(execution), context=Context())

    async def _perform(self, execution: Execution) -> None:
        run_id = execution.run.id
        try:
            await execution.perform()
        except Exception:
            log.exception("Run %s could not be ended. The next start recovers it.", run_id)
        finally:
            del self._tasks[execution]
            if self.executions.get(run_id) is execution:
                del self.executions[run_id]
                self.suspects.clear(run_id)
            self._parts.board.post(run_id)
            self._on_vacancy()
