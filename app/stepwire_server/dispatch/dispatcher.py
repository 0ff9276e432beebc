"""Gets each run that holds its thread an attempt, and spreads the news of each commit."""

from __future__ import annotations

from abc import ABC, abstractmethod

from stepwire_server.dispatch.attempts import Attempts
from stepwire_server.events.hub import EventHub
from stepwire_server.loops import BackgroundTasks
from stepwire_server.storage.committer import Observer
from stepwire_server.storage.transaction import Transaction


class Dispatcher(Observer, ABC):
    """Observes the committer. Ordering and fencing are not its business: they hold without it."""

    def __init__(self, attempts: Attempts, hub: EventHub) -> None:
        self.attempts = attempts
        self.hub = hub
        self._tasks = BackgroundTasks()

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def stop(self) -> None:
        """Stop the attempts, and hand out nothing more."""

    @abstractmethod
    def graphs_changed(self) -> None:
        """Other graphs are served from now on."""

    @abstractmethod
    def before_commit(self, tx: Transaction) -> None:
        """See to it, within the transaction, that its ready runs will be executed."""

    def has_room(self, owner: str) -> bool:
        """Whether the owner's run that is accepted now is sure to start at once."""
        return False

    def after_commit(self, tx: Transaction, seconds: float) -> None:
        for run in tx.changed_runs.values():
            self.attempts.notice(run)
            self.hub.publish(run.id, run)
        for run_id in tx.deleted_runs:
            self.attempts.abort(run_id)
            self.hub.publish(run_id)
        for thread in tx.changed_threads.values():
            self.hub.publish(thread.address)
