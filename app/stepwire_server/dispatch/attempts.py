"""The attempts that this server has under way: it claims runs, and sees each attempt through."""

from __future__ import annotations

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from contextvars import Context
from functools import partial

from stepwire_server.dispatch.attempt import Attempt, Claim
from stepwire_server.dispatch.crash_loops import CrashLoopGuard
from stepwire_server.dispatch.places import count_down
from stepwire_server.dispatch.recorder import Recorder
from stepwire_server.events.hub import EventHub
from stepwire_server.model import Run, RunOptions, Thread
from stepwire_server.pool.executors import Executors
from stepwire_server.pool.handle import Loss
from stepwire_server.runs import lifecycle
from stepwire_server.settings import Settings
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.transaction import Transaction
from stepwire_server.telemetry.logs import RunLabels, current_run
from stepwire_server.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

_ISOLATED_CRASH_FACTOR = 5
"""A node in a process of its own can take the server down only with the whole machine, as by
using up its memory. So a server's death is seldom a run's fault, and many more are allowed."""
_LEAVE_SECONDS = 2
_SECONDS_AFTER_FAILURE = 5
_EVENT_DELAY_SECONDS = 1
_CLUSTER_EVENT_DELAY_SECONDS = 0.1
"""Followers on other servers see an event only once it is stored."""


class Attempts:
    def __init__(
        self,
        settings: Settings,
        storage: Storage,
        executors: Executors,
        hub: EventHub,
        metrics: Metrics,
    ) -> None:
        self.active: dict[str, Attempt] = {}
        """Each run's latest attempt, by the run's id."""
        self.by_owner: Counter[str] = Counter()
        """How many of those each owner has."""
        self.stopping = False
        self.on_vacancy: Callable[[], None] = lambda: None
        """Called when an attempt has ended."""
        self.on_orphan: Callable[[], None] = lambda: None
        """Called when a run is left running, with no attempt under way."""
        factor = _ISOLATED_CRASH_FACTOR if executors.are_isolated else 1
        self._max_server_crashes = settings.max_crashes * factor
        self.crash_loops = CrashLoopGuard(self._max_server_crashes)
        self._settings = settings
        self._storage = storage
        self._executors = executors
        self._hub = hub
        self._metrics = metrics
        self._tasks: dict[Attempt, asyncio.Task[None]] = {}

    @property
    def can_execute(self) -> bool:
        return not self._executors.are_down

    def obstacle(self, run: Run) -> str | None:
        """Why the run must be left for another server. Any can end one that is cancelled."""
        if run.cancel:
            return None
        if not self.can_execute:
            return "no executor can load the graphs"
        if run.graph not in self._executors.graphs:
            return f"its graph {run.graph!r} is not served here"
        if RunOptions.are_newer(run.options):
            return "a newer Stepwire accepted it"
        return None

    def claim(self, tx: Transaction, thread: Thread, run: Run, loss: Loss | None = None) -> bool:
        """Take the thread's holder, to start an attempt once the transaction is committed."""
        claim = Claim(thread, run, follows_crash=run.status == "running", loss=loss)
        if not lifecycle.claim(tx, thread, run, self._max_server_crashes):
            return False
        tx.after_commit.append(partial(self._start, claim))
        return True

    async def take(self, run: Run) -> bool:
        """Start an attempt at a run that holds its thread, superseding any that is under way.

        False means that the run has moved on since it was read, or that it must wait.
        """
        if self.obstacle(run) or not await self.crash_loops.admit(run):
            return False
        try:
            return await self._claim_as_read(run)
        except Exception:
            log.exception("Run %s could not be claimed, and will be tried again.", run.id)
            await asyncio.sleep(_SECONDS_AFTER_FAILURE)
            return False
        finally:
            if run.id not in self.active:
                self.crash_loops.clear(run.id)

    async def join(self, run_id: str) -> None:
        """Wait until this server has no attempt at the run any more."""
        while attempt := self.active.get(run_id):
            await asyncio.wait([self._tasks[attempt]])

    def notice(self, run: Run) -> None:
        if attempt := self.active.get(run.id):
            attempt.notice(run)
            if not run.crashes:
                self.crash_loops.clear(run.id)

    def abort(self, run_id: str) -> None:
        if attempt := self.active.get(run_id):
            attempt.abort()

    async def stop(self) -> None:
        """Drain every run. One that outlasts the grace period is cut off, but not blamed for it."""
        self.stopping = True
        for attempt in self._tasks:
            attempt.suspend()
        # A claim that is being committed starts its run, already suspended, before this returns.
        await self._storage.committer.idle(seconds=1)
        if await self._all_end_within(self._settings.grace_seconds):
            return
        log.warning("%d runs outlasted the grace period, and will be recovered.", len(self._tasks))
        for attempt in self._tasks:
            attempt.leave()
        if not await self._all_end_within(_LEAVE_SECONDS):  # The database is away.
            for task in self._tasks.values():
                task.cancel()
            await self._all_end_within(1)

    async def _all_end_within(self, seconds: float) -> bool:
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=seconds)
        return not self._tasks

    async def _claim_as_read(self, run: Run, loss: Loss | None = None) -> bool:
        def claim(tx: Transaction) -> bool:
            thread, current = tx.thread(run.thread_key), tx.run(run.id)
            if self.stopping or not thread or not current or thread.holder != run.id:
                return False
            under_way = self.active.get(run.id)
            if under_way and under_way.run.attempt == current.attempt and not loss:
                return False
            # If another claim has come between, this one would take it for a crash.
            return current.attempt == run.attempt and self.claim(tx, thread, current, loss)

        return await self._storage.committer.change(claim, run.thread_key, run.id, retry=True)

    def _start(self, claim: Claim) -> None:
        run = claim.run
        self.abort(run.id)
        events = self._hub.open_buffer(run)
        delay = _CLUSTER_EVENT_DELAY_SECONDS if self._settings.cluster else _EVENT_DELAY_SECONDS
        recorder = Recorder(self._storage, claim.thread, events, delay)
        attempt = Attempt(claim, events, recorder, self._executors, self._metrics)
        self.by_owner[run.owner] += run.id not in self.active
        self.active[run.id] = attempt
        if self.stopping:
            attempt.suspend()
        self._tasks[attempt] = asyncio.create_task(self._perform(attempt), context=Context())

    async def _perform(self, attempt: Attempt) -> None:
        run, is_orphan = attempt.run, False
        current_run.set(RunLabels.of(run))  # Never reset, as the context is this attempt's own.
        try:
            if loss := await attempt.perform(self._storage, self._settings.max_crashes):
                is_orphan = bool(self.obstacle(run)) or not await self._claim_as_read(run, loss)
        except Exception:
            log.exception("Run %s could not be ended, and will be recovered.", run.id)
            is_orphan = True
        finally:
            del self._tasks[attempt]
            if self.active.get(run.id) is attempt:
                del self.active[run.id]
                count_down(self.by_owner, run.owner)
                self.crash_loops.clear(run.id)
            self._hub.close_buffer(attempt.events)
            self.on_vacancy()
        if is_orphan:
            self.on_orphan()
