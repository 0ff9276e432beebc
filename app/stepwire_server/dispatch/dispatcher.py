"""Gets each run that holds its thread to a worker, and spreads the news of each commit."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from contextvars import Context
from typing import Any

from stepwire_server.dispatch.attempts import Attempts
from stepwire_server.runs.parts import Parts
from stepwire_server.storage.committer import Observer
from stepwire_server.storage.transaction import Transaction


class Dispatcher(Observer, ABC):
    """Observes the committer. Ordering and fencing are not its business: they hold without it."""

    shares_database = False

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.attempts = Attempts(parts, self._on_vacancy)
        parts.storage.committer.observer = self
        self._tasks: set[asyncio.Task[None]] = set()

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def stop(self) -> None:
        """Stop the worker, and hand out nothing more."""

    @abstractmethod
    def before_commit(self, tx: Transaction) -> None:
        """See to it, within the transaction, that its ready runs will be executed."""

    @property
    def has_room(self) -> bool:
        """Whether a run that is accepted now is sure to start at once."""
        return False

    def after_commit(self, tx: Transaction, seconds: float) -> None:
        hub, monitor = self.parts.hub, self.parts.monitor
        monitor.committed(seconds)
        for run in tx.changed_runs.values():
            self.attempts.notice(run)
            hub.publish(run.id, run)
            if run.ended:
                monitor.ended(run)
        for run_id in tx.deleted_runs:
            self.attempts.abort(run_id)
            hub.publish(run_id)
        for thread in tx.changed_threads.values():
            hub.publish(thread.address)

    @abstractmethod
    def _on_vacancy(self) -> None:
        """The worker may have room for another run."""

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work, context=Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _end_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)
