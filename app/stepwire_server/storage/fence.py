"""An attempt's right to write to its thread, and to the store."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from stepwire_server.errors import Conflict
from stepwire_server.storage.database import Database
from stepwire_server.storage.rows import Thread
from stepwire_server.storage.thread_queries import get_thread_by_key
from stepwire_server.storage.writer import Outdated, Writer

T = TypeVar("T")


class Superseded(Conflict):
    def __init__(self) -> None:
        super().__init__("superseded", "It was stopped or taken over, or its thread was deleted.")


class Fence:
    """The right lasts until the run ends, or its thread begins another epoch or is deleted."""

    def __init__(self, claimed: Thread) -> None:
        self.thread_key = claimed.key
        self.epoch = claimed.epoch
        self._holder = claimed.holder
        self._versions = {claimed.key: claimed.version}

    def check(self, thread: Thread | None) -> Thread:
        if thread is None or thread.epoch != self.epoch or thread.holder != self._holder:
            raise Superseded
        return thread

    def lift(self) -> None:
        """What a graph that finished has left running in the background may still use the store."""
        self._versions = {}

    async def write(self, database: Database, work: Callable[[Writer, dict[int, int]], T]) -> T:
        """`work` is given the versions with which to send its rows."""
        while True:
            try:
                return await database.write(lambda writer: work(writer, self._versions))
            except Outdated:
                thread = await database.read(lambda own: get_thread_by_key(own, self.thread_key))
                if self._versions:
                    self._versions = {self.thread_key: self.check(thread).version}
