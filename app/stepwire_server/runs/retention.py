"""Deletes idle threads, old checkpoints and events, and expired items, where that is asked for."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from functools import partial

from stepwire_server.errors import Conflict, Invalid, NotFound
from stepwire_server.executor.calls import PruneThread, ThreadRef
from stepwire_server.executor.channel import CallFailed
from stepwire_server.graphs.memory_config import CheckpointerTtl
from stepwire_server.model import Thread, ThreadTtl, from_minutes, now
from stepwire_server.periodic import PeriodicTask
from stepwire_server.pool.executors import Executors
from stepwire_server.runs.lifecycle import has_changed
from stepwire_server.settings import Settings
from stepwire_server.storage import expiry
from stepwire_server.storage.failures import Blocked, Rejected
from stepwire_server.storage.records import list_namespaces
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.transaction import Transaction

log = logging.getLogger(__name__)

_LONGEST_INTERVAL = 300


def expiry_tasks(settings: Settings, storage: Storage) -> list[PeriodicTask]:
    """For the times to live that the settings have."""
    ttls = {
        _expire_idle_threads: settings.thread_ttl_seconds,
        _expire_events: settings.event_ttl_seconds,
    }
    return [
        PeriodicTask(partial(expire, storage, ttl), min(ttl / 2, _LONGEST_INTERVAL))
        for expire, ttl in ttls.items()
        if ttl
    ]


def sweep_tasks(storage: Storage, executors: Executors) -> list[PeriodicTask]:
    """For the project's times to live, and those that an item or a thread was given."""
    items, threads = executors.memory.store_ttl, executors.memory.checkpointer_ttl
    return [
        PeriodicTask(partial(_expire_items, storage), items.sweep_interval_minutes * 60),
        PeriodicTask(
            partial(_expire_threads, storage, executors), threads.sweep_interval_minutes * 60
        ),
    ]


def ttl_of(thread: Thread, config: CheckpointerTtl) -> ThreadTtl | None:
    if thread.ttl and thread.ttl_strategy:
        return ThreadTtl(thread.ttl, thread.ttl_strategy)
    return _default_ttl(config)


def _default_ttl(config: CheckpointerTtl) -> ThreadTtl | None:
    minutes = config.default_ttl
    return ThreadTtl(from_minutes(minutes), config.strategy) if minutes else None


async def _expire_idle_threads(storage: Storage, ttl: float) -> None:
    find = partial(expiry.idle_threads, since=now() - int(ttl * 1e6))
    async for threads in _batches(storage, find):
        await asyncio.gather(*(_delete(storage, thread) for thread in threads))


async def _expire_threads(storage: Storage, executors: Executors) -> None:
    config = executors.memory.checkpointer_ttl
    find = partial(expiry.expired_threads, default=_default_ttl(config))
    async for threads in _batches(storage, find):
        deleted = [it for it in threads if (it.ttl_strategy or config.strategy) == "delete"]
        await asyncio.gather(*(_delete(storage, thread) for thread in deleted))
        for thread in threads:
            if thread not in deleted:
                await _keep_latest(storage, executors, thread)


async def _batches(
    storage: Storage, find: Callable[..., list[Thread]]
) -> AsyncIterator[list[Thread]]:
    after = 0
    while threads := await storage.database.read(partial(find, after=after)):
        yield threads
        after = threads[-1].key


async def _delete(storage: Storage, thread: Thread) -> None:
    await _change_if_still_idle(storage, thread, Transaction.delete_thread)


async def _keep_latest(storage: Storage, executors: Executors, seen: Thread) -> None:
    """The epoch stays, so that a resume can still name the pause that it saw."""
    namespaces = await storage.database.read(partial(list_namespaces, thread_key=seen.key))
    ref = ThreadRef(seen.graph or "", seen.owner, seen.id, seen.key, None)
    try:
        records = await executors.call(PruneThread(ref, seen.engine, seen.resumable, namespaces))
    except (CallFailed, Conflict, Invalid, NotFound) as failure:
        log.warning("The thread with the key %d keeps its history for now. %s", seen.key, failure)
        return

    def replace_records(tx: Transaction, thread: Thread) -> None:
        tx.delete_records(thread, since_epoch=0)
        tx.add_records(thread, records)
        thread.pruned_epoch = thread.epoch
        tx.touch(thread)

    await _change_if_still_idle(storage, seen, replace_records)


async def _change_if_still_idle(
    storage: Storage, seen: Thread, change: Callable[[Transaction, Thread], None]
) -> None:
    def apply(tx: Transaction) -> None:
        thread = tx.thread(seen.key)
        if thread and thread.updated_at == seen.updated_at and not has_changed(thread, seen):
            change(tx, thread)

    try:
        await storage.committer.change(apply, seen.key)
    except (Blocked, Rejected) as failure:  # It must not keep the others from expiring.
        log.warning("The idle thread with the key %d is kept for now. %s", seen.key, failure)


async def _expire_items(storage: Storage) -> None:
    has_more = await storage.database.read(expiry.has_expired_items)
    while has_more:
        has_more = await storage.database.write(expiry.expire_items)


async def _expire_events(storage: Storage, ttl: float) -> None:
    expire = partial(expiry.expire_events, ended_before=now() - int(ttl * 1e6))
    run_ids = [""]
    while run_ids:
        run_ids = await storage.database.write(partial(expire, after=run_ids[-1]))
