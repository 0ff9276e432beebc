"""Dispatch for the only server on its database: every run is its own to execute."""

from __future__ import annotations

from functools import partial

from stepwire_server.dispatch.dispatcher import Dispatcher
from stepwire_server.errors import Unavailable
from stepwire_server.model import Run
from stepwire_server.periodic import PeriodicTask
from stepwire_server.runs.parts import Parts
from stepwire_server.storage.database import retry_while_unavailable
from stepwire_server.storage.run_queries import get_run, list_holders
from stepwire_server.storage.transaction import Transaction


class LocalDispatcher(Dispatcher):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._waiting: dict[str, Run] = {}
        self._claiming = 0
        self._recovery = PeriodicTask(self._catch_up_with_database)

    async def start(self) -> None:
        self._spawn(self._recovery.run())

    async def stop(self) -> None:
        await self.attempts.stop()
        await self._end_tasks()

    @property
    def has_room(self) -> bool:
        return not self._waiting and self._vacancies > 0

    def before_commit(self, tx: Transaction) -> None:
        room = self._vacancies if self.has_room else 0
        for thread, run in tx.ready_runs():
            if room:
                room -= self.attempts.claim(tx, thread, run)
            else:
                tx.after_commit.append(partial(self._queue, [run]))

    def after_outage(self, outage: Unavailable) -> None:
        self._recovery.trigger()

    @property
    def _vacancies(self) -> int:
        if self.attempts.stopping:
            return 0
        taken = len(self.attempts.active) + self._claiming
        return self.parts.settings.max_running_runs - taken

    async def _catch_up_with_database(self) -> None:
        """A run may have been accepted, claimed or stopped without this process hearing of it."""
        storage = self.parts.storage
        await storage.database.end_stray_writes()
        await storage.committer.catch_up(retry=True)
        executing = set(self.attempts.active)
        holders = await storage.database.read(list_holders)
        for run in holders:
            self.attempts.notice(run)
        for run_id in executing - {run.id for run in holders}:
            self.attempts.abort(run_id)
        self.parts.hub.publish_all()
        self._recover(holders)

    def _recover(self, holders: list[Run]) -> None:
        """Those on their last chance come first, since they would wait for all other suspects."""
        orphans = [run for run in holders if run.id not in self.attempts.active]
        self._queue(sorted(orphans, key=self.attempts.suspects.is_on_last_chance, reverse=True))

    def _queue(self, runs: list[Run]) -> None:
        for run in runs:
            run.input = None  # It is read again when its turn comes.
            self._waiting[run.id] = run
        self._on_vacancy()

    def _on_vacancy(self) -> None:
        while self._waiting and self._vacancies > 0:
            self._claiming += 1
            self._spawn(self._take(self._waiting.pop(next(iter(self._waiting)))))

    async def _take(self, run: Run) -> None:
        try:
            execution = await self.attempts.take(run)
        finally:
            self._claiming -= 1
        self._on_vacancy()
        if execution is None:
            look = partial(get_run, owner=run.owner, run_id=run.id)
            current = await retry_while_unavailable(partial(self.parts.storage.database.read, look))
            self._recover([current] if current and not current.ended else [])
