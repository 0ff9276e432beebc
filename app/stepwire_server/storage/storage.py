"""The service's storage, opened and closed as one."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Sequence
from functools import partial
from time import monotonic
from typing import TypeVar

from sqlalchemy.exc import DBAPIError

from stepwire_server.errors import DatabaseInUse, StartupError, Unavailable
from stepwire_server.model import Run, Thread
from stepwire_server.spans import NEWEST
from stepwire_server.storage.committer import Committer
from stepwire_server.storage.database import RETRY_SECONDS, Database, Query, retry_while_unavailable
from stepwire_server.storage.encryption import make_cipher
from stepwire_server.storage.failures import cause_of
from stepwire_server.storage.item_vectors import ItemVectors
from stepwire_server.storage.keys import adopt_key, check_keys, key_has_changed, use_cipher
from stepwire_server.storage.latest_checkpoints import LatestCheckpoint, LatestCheckpointCache
from stepwire_server.storage.migrate import migrate
from stepwire_server.storage.numpy_vectors import NumpyVectors
from stepwire_server.storage.pgvector import find_pgvector
from stepwire_server.storage.records import load_records
from stepwire_server.storage.state_json import LATEST, StateJsonReader, load_state_json

T = TypeVar("T")
log = logging.getLogger(__name__)

_LOCK_SECONDS = 2
"""The database takes a moment to notice that a server which held the lock was killed."""
_NEW_KEY_SECONDS = 15
"""Of a cluster's members that start together with a new key, one migrates and the others wait."""


class Storage:
    def __init__(self, url: str, direct_url: str | None = None, keys: Sequence[str] = ()) -> None:
        self.cipher = make_cipher(keys)
        self._open_database = partial(Database.open, url, direct_url=direct_url)
        self.database = self._open_database()
        self.committer = Committer(self.database)
        self.latest = LatestCheckpointCache()
        self.vectors: ItemVectors = NumpyVectors()

    async def open(self, *, shared: bool, has_index: bool = False) -> None:
        """Lock out other servers, or with `shared` those outside the cluster, and migrate."""
        try:
            if self.cipher:
                seconds = _NEW_KEY_SECONDS if shared else _LOCK_SECONDS
                await adopt_key(self.database, self.cipher, self._open_database(), seconds)
                await use_cipher(self.database, self.cipher)
            await self._lock(shared=shared)
            if not await check_keys(self.database, self.cipher):
                raise DatabaseInUse(f"Another server has changed the key of {self.database}.")
            await migrate(self.database)
            if has_index:
                await self.use_pgvector()
        except BaseException as error:
            await self.database.close()
            if isinstance(error, Unavailable | DBAPIError):
                cause = cause_of(error)
                raise StartupError(f"Can't open the database {self.database}: {cause}") from error
            raise

    async def keep_lock(self, *, shared: bool) -> bool:
        """False if another server has taken the database, or has changed its key meanwhile."""
        if not await self.database.lock(shared=shared):
            return False
        if has_changed := await self.database.read(key_has_changed):
            log.error("The database has a new encryption key. Start this server again with it.")
        return not has_changed

    async def use_pgvector(self) -> None:
        """If the database has it, and no key: it needs plain vectors, which reveal their texts."""
        if not self.cipher:
            self.vectors = await find_pgvector(self.database) or NumpyVectors()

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
