"""Deletes idle threads and old events, if the settings ask for that."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from functools import partial

from stepwire_server.errors import Unavailable
from stepwire_server.runs import lifecycle
from stepwire_server.runs.parts import Parts
from stepwire_server.storage import queries
from stepwire_server.storage.bundle import Storage
from stepwire_server.storage.rows import now
from stepwire_server.storage.transaction import Transaction

_BATCH = 100
_LONGEST_INTERVAL = 300


async def expire_forever(parts: Parts) -> None:
    thread_ttl, event_ttl = parts.settings.thread_ttl_seconds, parts.settings.event_ttl_seconds
    ttls = [ttl for ttl in (thread_ttl, event_ttl) if ttl]
    while ttls:
        with suppress(Unavailable):
            if thread_ttl:
                await _expire_threads(parts.storage, now() - int(thread_ttl * 1e6))
            if event_ttl:
                await _expire_events(parts.storage, now() - int(event_ttl * 1e6))
        await asyncio.sleep(min(*ttls, 2 * _LONGEST_INTERVAL) / 2)


async def _expire_threads(storage: Storage, idle_since: int) -> None:
    def delete_if_still_idle(key: int, tx: Transaction) -> None:
        thread = tx.thread(key)
        if thread and not lifecycle.is_busy(thread) and thread.updated_at < idle_since:
            tx.delete_thread(thread)

    find = partial(queries.list_idle_threads, since=idle_since, limit=_BATCH)
    while keys := await storage.database.read(find):
        changes = (
            storage.committer.change(partial(delete_if_still_idle, key), key) for key in keys
        )
        await asyncio.gather(*changes)


async def _expire_events(storage: Storage, ended_before: int) -> None:
    expire = partial(queries.expire_events, ended_before=ended_before, limit=_BATCH)
    while await storage.database.write(expire):
        pass
