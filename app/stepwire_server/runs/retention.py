"""Deletes idle threads and old events, if the settings ask for that."""

from __future__ import annotations

import asyncio
import logging
from functools import partial

from stepwire_server.model import now
from stepwire_server.periodic import PeriodicTask
from stepwire_server.settings import Settings
from stepwire_server.storage import expiry
from stepwire_server.storage.failures import Blocked, Rejected
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.transaction import Transaction

log = logging.getLogger(__name__)

_LONGEST_INTERVAL = 300


def expiry_tasks(settings: Settings, storage: Storage) -> list[PeriodicTask]:
    ttls = {
        _expire_threads: settings.thread_ttl_seconds,
        _expire_events: settings.event_ttl_seconds,
    }
    return [
        PeriodicTask(partial(expire, storage, ttl), min(ttl / 2, _LONGEST_INTERVAL))
        for expire, ttl in ttls.items()
        if ttl
    ]


async def _expire_threads(storage: Storage, ttl: float) -> None:
    idle_since = now() - int(ttl * 1e6)

    def delete_if_still_idle(key: int, tx: Transaction) -> None:
        thread = tx.thread(key)
        if thread and not thread.holder and thread.updated_at < idle_since:
            tx.delete_thread(thread)

    async def expire(key: int) -> None:
        try:
            await storage.committer.change(partial(delete_if_still_idle, key), key)
        except (Blocked, Rejected) as failure:  # It must not keep the others from expiring.
            log.warning("The idle thread with the key %d is kept for now. %s", key, failure)

    find = partial(expiry.idle_threads, since=idle_since)
    keys = [0]
    while keys := await storage.database.read(partial(find, after=keys[-1])):
        await asyncio.gather(*map(expire, keys))


async def _expire_events(storage: Storage, ttl: float) -> None:
    expire = partial(expiry.expire_events, ended_before=now() - int(ttl * 1e6))
    run_ids = [""]
    while run_ids:
        run_ids = await storage.database.write(partial(expire, after=run_ids[-1]))
