"""Gets each run that holds its thread to a worker, and spreads the news of each commit."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from contextvars import Context
from functools import partial
from typing import Any

from stepwire_server.runs.parts import Parts
from stepwire_server.runs.worker import Worker
from stepwire_server.storage.committer import Observer
from stepwire_server.storage.database import patiently
from stepwire_server.storage.rows import Run
from stepwire_server.storage.run_queries import get_run, list_holders
from stepwire_server.storage.transaction import Transaction
from stepwire_server.storage.writer import Writer


class Dispatcher(Observer, ABC):
    """Observes the committer. Ordering and fencing are not its business: they hold without it."""

    shares_database = False

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.worker = Worker(parts, self._on_vacancy)
        parts.storage.committer.observer = self

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def stop(self) -> None:
        """Stop the worker, and hand out nothing more."""

    @abstractmethod
    def before_commit(self, tx: Transaction) -> None:
        """See to it, within the transaction, that its ready runs will be executed."""

    @abstractmethod
    def in_doubt(self) -> None: ...

    @property
    def has_room(self) -> bool:
        """Whether a run that is accepted now is sure to start at once."""
        return False

    def after_commit(self, tx: Transaction, seconds: float) -> None:
        board, monitor = self.parts.board, self.parts.monitor
        monitor.committed(seconds)
        for run in tx.changed_runs.values():
            self.worker.notice(run)
            board.post(run.id, run)
            if run.ended:
                monitor.ended(run)
        for run_id in tx.deleted_runs:
            self.worker.abort(run_id)
            board.post(run_id)
        for thread in tx.changed_threads.values():
            board.post(thread.address)

    @abstractmethod
    def _on_vacancy(self) -> None:
        """The worker may have room for another run."""


class LocalDispatcher(Dispatcher):
    """For the only server on its database: every run is its own to execute."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._waiting: dict[str, Run] = {}
        self._claiming = 0
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        self._recover(await self._holders())

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.worker.stop()

    @property
    def has_room(self) -> bool:
        return not self._waiting and self._vacancies > 0

    def before_commit(self, tx: Transaction) -> None:
        room = self._vacancies if self.has_room else 0
        for thread, run in tx.ready_runs():
            if room:
                room -= self.worker.claim(tx, thread, run)
            else:
                tx.after_commit.append(partial(self._queue, [run]))

    def in_doubt(self) -> None:
        """A run may have been accepted, claimed or stopped without this process hearing of it."""

        async def look_again() -> None:
            await self.parts.storage.committer.catch_up(patient=True)
            executing = set(self.worker.executions)
            holders = await patiently(self._holders)
            for run in holders:
                self.worker.notice(run)
            for run_id in executing - {run.id for run in holders}:
                self.worker.abort(run_id)
            self.parts.board.post_all()
            self._recover(holders)

        self._spawn(look_again())

    @property
    def _vacancies(self) -> int:
        if self.worker.stopping:
            return 0
        taken = len(self.worker.executions) + self._claiming
        return self.parts.settings.max_running_runs - taken

    async def _holders(self) -> list[Run]:
        """A write that was sent before a crash or a broken connection may yet make one."""

        def read(writer: Writer) -> list[Run]:
            writer.outwait_others()
            return list_holders(writer.connection)

        return await self.parts.storage.database.write(read)

    def _recover(self, holders: list[Run]) -> None:
        """Those on their last chance come first, since they would wait for all other suspects."""
        orphans = [run for run in holders if run.id not in self.worker.executions]
        self._queue(sorted(orphans, key=self.worker.suspects.is_on_last_chance, reverse=True))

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
            execution = await self.worker.take(run)
        finally:
            self._claiming -= 1
        self._on_vacancy()
        if execution is None:
            look = partial(get_run, owner=run.owner, run_id=run.id)
            current = await patiently(partial(self.parts.storage.database.read, look))
            self._recover([current] if current and not current.ended else [])

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work, context=Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
