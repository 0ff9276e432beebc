"""An attempt's right to write to its thread, and to the store."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import sqlalchemy as sa

from stepwire_server.errors import Conflict
from stepwire_server.model import RETURNED, Run, Thread
from stepwire_server.storage.database import Database
from stepwire_server.storage.run_queries import get_run
from stepwire_server.storage.thread_queries import get_thread_by_key
from stepwire_server.storage.writer import VersionConflict, Writer

T = TypeVar("T")


class Superseded(Conflict):
    def __init__(self) -> None:
        super().__init__("superseded", "It was stopped or taken over, or its thread was deleted.")


class Fence:
    """The right lasts until the run ends, or its thread begins another epoch or is deleted."""

    def __init__(self, thread: Thread, run: Run) -> None:
        """Given both as they were claimed."""
        self._epoch = thread.epoch
        self._run = run
        self._versions = {thread.key: thread.version}

    def check(self, thread: Thread | None) -> Thread:
        if thread is None or not self._holds(thread):
            raise Superseded
        return thread

    async def write(self, database: Database, work: Callable[[Writer, dict[int, int]], T]) -> T:
        """For the store. `work` is given the versions with which to send its rows."""
        while True:
            try:
                return await database.write(lambda writer: work(writer, self._versions))
            except VersionConflict:
                self._versions = await database.read(self._current_versions)

    def _holds(self, thread: Thread) -> bool:
        return thread.epoch == self._epoch and thread.holder == self._run.id

    def _current_versions(self, connection: sa.Connection) -> dict[int, int]:
        thread = get_thread_by_key(connection, self._run.thread_key)
        if thread and self._holds(thread):
            return {thread.key: thread.version}
        # What a graph that returned has left running in the background may go on using the store.
        run = get_run(connection, self._run.owner, self._run.id)
        if run and run.attempt == self._run.attempt and run.status in RETURNED:
            return {}
        raise Superseded
