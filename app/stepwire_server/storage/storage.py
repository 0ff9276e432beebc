"""The service's storage, opened and closed as one."""

from __future__ import annotations

import asyncio
from functools import partial
from time import monotonic
from typing import TypeVar

from sqlalchemy.exc import DBAPIError

from stepwire_server.errors import DatabaseInUse, StartupError, Unavailable
from stepwire_server.model import Run, Thread
from stepwire_server.spans import NEWEST
from stepwire_server.storage.committer import Committer
from stepwire_server.storage.database import RETRY_SECONDS, Database, Query, retry_while_unavailable
from stepwire_server.storage.latest_checkpoints import LatestCheckpoint, LatestCheckpointCache
from stepwire_server.storage.migrate import migrate
from stepwire_server.storage.records import load_records
from stepwire_server.storage.state_json import LATEST, StateJsonReader, load_state_json

T = TypeVar("T")

_LOCK_SECONDS = 2
"""The database takes a moment to notice that a server which held the lock was killed."""


class Storage:
    def __init__(self, url: str, direct_url: str | None = None) -> None:
        self.database = Database.open(url, direct_url=direct_url)
        self.committer = Committer(self.database)
        self.latest = LatestCheckpointCache()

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

    async def close(self) -> None:
        await self.committer.close()
        await self.database.close()

    async def read(self, query: Query[T], *, retry: bool) -> T:
        """With `retry`, an outage is waited out."""
        attempt = partial(self.database.read, query)
        return await (retry_while_unavailable(attempt) if retry else attempt())

    async def latest_checkpoint(self, thread: Thread, epoch: int) -> LatestCheckpoint:
        """Where the thread stood at the end of an epoch, for the attempt that has the next."""
        latest = self.latest.after(thread, epoch)
        if latest is None:
            load = partial(load_state_json, thread_key=thread.key, number=LATEST)
            latest = LatestCheckpoint(await self.read(load, retry=True), None)
        if latest.records is None:
            load_newest = partial(load_records, thread_key=thread.key, span=NEWEST)
            latest = latest._replace(records=await self.read(load_newest, retry=True))
        return latest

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
