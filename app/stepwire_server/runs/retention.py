"""Deletes idle threads and old events, if the settings ask for that."""

from __future__ import annotations

import asyncio
import logging
from functools import partial

from stepwire_server.model import now
from stepwire_server.runs import lifecycle
from stepwire_server.runs.parts import Parts
from stepwire_server.storage import expiry
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.transaction import Transaction

log = logging.getLogger(__name__)

_LONGEST_INTERVAL = 300


async def expire_forever(parts: Parts) -> None:
    thread_ttl, event_ttl = parts.settings.thread_ttl_seconds, parts.settings.event_ttl_seconds
    ttls = [ttl for ttl in (thread_ttl, event_ttl) if ttl]
    while ttls:
        try:
            if thread_ttl:
                await _expire_threads(parts.storage, now() - int(thread_ttl * 1e6))
            if event_ttl:
                await _expire_events(parts.storage, now() - int(event_ttl * 1e6))
        except Exception as error:
            log.warning("Expiry failed, and will be tried again: %s", error)
        await asyncio.sleep(min(*ttls, 2 * _LONGEST_INTERVAL) / 2)


async def _expire_threads(storage: Storage, idle_since: int) -> None:
    def delete_if_still_idle(key: int, tx: Transaction) -> None:
        thread = tx.thread(key)
        if thread and not lifecycle.is_busy(thread) and thread.updated_at < idle_since:
            tx.delete_thread(thread)

    find = partial(expiry.idle_threads, since=idle_since)
    keys = [0]
    while keys := await storage.database.read(partial(find, after=keys[-1])):
        change = storage.committer.change
        await asyncio.gather(*(change(partial(delete_if_still_idle, key), key) for key in keys))


async def _expire_events(storage: Storage, ended_before: int) -> None:
    expire = partial(expiry.expire_events, ended_before=ended_before)
    run_ids = [""]
    while run_ids:
        run_ids = await storage.database.write(partial(expire, after=run_ids[-1]))
