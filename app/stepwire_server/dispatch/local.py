"""Dispatch for the only server on its database: every run is its own to execute."""

from __future__ import annotations

import logging
from collections import Counter
from functools import partial

from stepwire_server.dispatch.attempts import Attempts
from stepwire_server.dispatch.dispatcher import Dispatcher
from stepwire_server.dispatch.places import Places, count_down
from stepwire_server.errors import Unavailable
from stepwire_server.events.hub import EventHub
from stepwire_server.model import Run
from stepwire_server.periodic import PeriodicTask
from stepwire_server.settings import Settings
from stepwire_server.storage.run_queries import get_run, list_holders
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.transaction import Transaction

log = logging.getLogger(__name__)


class LocalDispatcher(Dispatcher):
    def __init__(
        self, settings: Settings, storage: Storage, attempts: Attempts, hub: EventHub
    ) -> None:
        super().__init__(attempts, hub)
        self._places = Places(settings.max_running_runs)
        self._storage = storage
        self._waiting: dict[str, dict[str, Run]] = {}
        """By owner, in the order of their turns, and then by id."""
        self._claiming: Counter[str] = Counter()
        self._recovery = PeriodicTask(self._catch_up_with_database)
        attempts.on_vacancy, attempts.on_orphan = self._fill_vacancies, self._recovery.trigger

    async def start(self) -> None:
        self._tasks.spawn(self._recovery.run())

    async def stop(self) -> None:
        await self.attempts.stop()
        await self._tasks.cancel()

    def graphs_changed(self) -> None:
        self._recovery.trigger()

    def has_room(self, owner: str) -> bool:
        return owner not in self._waiting and self._has_place(owner)

    def before_commit(self, tx: Transaction) -> None:
        claimed: Counter[str] = Counter()
        for thread, run in tx.ready_runs():
            is_next = run.owner not in self._waiting and not self.attempts.obstacle(run)
            if is_next and self._has_place(run.owner, claimed[run.owner], claimed.total()):
                claimed[run.owner] += self.attempts.claim(tx, thread, run)
            else:
                tx.after_commit.append(partial(self._queue, [run]))

    def after_commit(self, tx: Transaction, seconds: float) -> None:
        super().after_commit(tx, seconds)
        for run in tx.changed_runs.values():
            # It was cut off and waits for its next attempt, so there is none that could end it.
            if run.cancel and not run.ended and run.id not in self.attempts.active:
                self._start_taking(run)

    def after_outage(self, outage: Unavailable) -> None:
        self._recovery.trigger()

    def _has_place(self, owner: str, more_of_its: int = 0, more_in_all: int = 0) -> bool:
        its_runs = self.attempts.by_owner[owner] + self._claiming[owner] + more_of_its
        all_runs = len(self.attempts.active) + self._claiming.total() + more_in_all
        return not self.attempts.stopping and self._places.admit(owner, its_runs, all_runs)

    async def _catch_up_with_database(self) -> None:
        """A run may have been accepted, claimed or stopped without this process hearing of it."""
        await self._storage.database.end_stray_writes()
        await self._storage.committer.catch_up(retry=True)
        executing = set(self.attempts.active)
        holders = await self._storage.database.read(list_holders)
        for run in holders:
            self.attempts.notice(run)
        for run_id in executing - {run.id for run in holders}:
            self.attempts.abort(run_id)
        self.hub.publish_all()
        self._recover(holders)

    def _recover(self, holders: list[Run]) -> None:
        """Those on their last chance come first, since they would wait for all other suspects."""
        orphans = [run for run in holders if run.id not in self.attempts.active]
        self._queue(sorted(orphans, key=self.attempts.crash_loops.is_on_last_chance, reverse=True))

    def _queue(self, runs: list[Run]) -> None:
        obstacles: Counter[str] = Counter()
        for run in runs:
            if obstacle := self.attempts.obstacle(run):
                obstacles[obstacle] += 1
            else:
                run.input = None  # It is read again when its turn comes.
                self._waiting.setdefault(run.owner, {})[run.id] = run
        for obstacle, number in obstacles.items():
            log.warning("A run waits, because %s. Such runs: %d.", obstacle, number)
        self._fill_vacancies()

    def _fill_vacancies(self) -> None:
        """Owners take turns, a run each."""
        while (owner := self._next_owner()) is not None:
            its_runs = self._waiting.pop(owner)
            self._start_taking(its_runs.pop(next(iter(its_runs))))
            if its_runs:
                self._waiting[owner] = its_runs

    def _next_owner(self) -> str | None:
        if self.attempts.stopping or len(self.attempts.active) >= self._places.total:
            return None
        return next(filter(self._has_place, self._waiting), None)

    def _start_taking(self, run: Run) -> None:
        self._claiming[run.owner] += 1
        self._tasks.spawn(self._take(run))

    async def _take(self, run: Run) -> None:
        try:
            is_taken = await self.attempts.take(run)
        finally:
            count_down(self._claiming, run.owner)
        self._fill_vacancies()
        if not is_taken:
            look = partial(get_run, owner=run.owner, run_id=run.id)
            current = await self._storage.read(look, retry=True)
            self._recover([current] if current and not current.ended else [])
