"""The service's storage, opened and closed as one."""

from __future__ import annotations

import asyncio
from time import monotonic

from sqlalchemy.exc import DBAPIError

from stepwire import RecentStates
from stepwire_server.errors import DatabaseInUse, StartupError, Unavailable
from stepwire_server.model import Run
from stepwire_server.storage.background import BackgroundDatabase
from stepwire_server.storage.committer import Committer
from stepwire_server.storage.database import RETRY_SECONDS, Database
from stepwire_server.storage.fence import Fence
from stepwire_server.storage.latest_checkpoints import LatestCheckpointCache
from stepwire_server.storage.migrate import migrate
from stepwire_server.storage.state_json import StateJsonReader
from stepwire_server.storage.store import SqlStore

_LOCK_SECONDS = 2
"""The database takes a moment to notice that a server which held the lock was killed."""


class Storage:
    background: BackgroundDatabase

    def __init__(self, url: str, direct_url: str | None = None) -> None:
        self.database = Database.open(url, direct_url=direct_url)
        self.committer = Committer(self.database)
        self.states = RecentStates()
        self.latest = LatestCheckpointCache()
        self._urls = url, direct_url

    async def open(self, *, shared: bool) -> None:
        """Lock out other servers, or with `shared` those outside the cluster, and migrate."""
        try:
            await self._lock(shared=shared)
            await migrate(self.database)
        except BaseException as error:
            await self.database.close()
            if isinstance(error, Unavailable | DBAPIError):
                cause = error.cause if isinstance(error, Unavailable) else error.orig
                raise StartupError(f"Can't open the database {self.database}: {cause}") from error
            raise
        self.background = BackgroundDatabase(*self._urls)

    async def close(self) -> None:
        await self.committer.close()
        await asyncio.to_thread(self.background.close)
        await self.database.close()

    def store(self, owner: str, fence: Fence | None = None) -> SqlStore:
        return SqlStore(self.background, owner, fence)

    def state_json_reader(self, run: Run) -> StateJsonReader:
        """For the run's thread."""
        return StateJsonReader(self.database, run.thread_key, self.latest.state_json_left_by(run))

    async def _lock(self, *, shared: bool) -> None:
        deadline = monotonic() + _LOCK_SECONDS
        while not await self.database.lock(shared=shared):
            if monotonic() > deadline:
                raise DatabaseInUse(
                    f"Another server is already using the database {self.database}. Stop it, or "
                    "start every server with --cluster, on PostgreSQL."
                )
            await asyncio.sleep(RETRY_SECONDS)
