"""Deletes idle threads, old checkpoints and events, and expired items, where that is asked for."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial

from stepwire_server.errors import Conflict, Invalid, NotFound
from stepwire_server.executor.calls import PruneThread, ThreadRef
from stepwire_server.executor.channel import CallFailed
from stepwire_server.model import HOSTED, Thread, now
from stepwire_server.periodic import PeriodicTask
from stepwire_server.pool.executors import Executors
from stepwire_server.settings import Settings
from stepwire_server.storage import expiry
from stepwire_server.storage.expiry import Due
from stepwire_server.storage.failures import Blocked, Rejected
from stepwire_server.storage.records import list_namespaces
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.thread_queries import get_thread_by_key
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


async def _expire_idle_threads(storage: Storage, ttl: float) -> None:
    find = partial(expiry.idle_threads, since=now() - int(ttl * 1e6))
    async for batch in _batches(storage, find):
        await _delete(storage, batch)


async def _expire_threads(storage: Storage, executors: Executors) -> None:
    find = partial(expiry.expired_threads, default=executors.memory.checkpointer_ttl.default)
    async for batch in _batches(storage, find):
        await _delete(storage, (due for due in batch if due.strategy == "delete"))
        for due in batch:
            if due.strategy == "keep_latest":
                await _keep_latest(storage, executors, due)


async def _batches(storage: Storage, find: Callable[..., list[Due]]) -> AsyncIterator[list[Due]]:
    after = 0
    while batch := await storage.database.read(partial(find, after=after)):
        yield batch
        after = batch[-1].key


async def _delete(storage: Storage, batch: Iterable[Due]) -> None:
    await asyncio.gather(*(_if_unchanged(storage, due, Transaction.delete_thread) for due in batch))


async def _keep_latest(storage: Storage, executors: Executors, due: Due) -> None:
    """Another server may still have the old form of the latest checkpoint, which reads the same."""
    thread = await storage.database.read(partial(get_thread_by_key, key=due.key))
    if thread is None or thread.engine == HOSTED:  # That one waits for its conversion.
        return
    namespaces = await storage.database.read(partial(list_namespaces, thread_key=due.key))
    ref = ThreadRef(thread.graph or "", thread.owner, thread.id, thread.key, None)
    try:
        kept = await executors.call(PruneThread(ref, thread.resumable, namespaces))
    except (CallFailed, Conflict, Invalid, NotFound) as failure:
        log.warning("The thread with the key %d keeps its history for now. %s", due.key, failure)
        return
    await _if_unchanged(storage, due, partial(Transaction.prune_records, kept=kept))
    storage.latest.forget(due.key)


async def _if_unchanged(
    storage: Storage, due: Due, change: Callable[[Transaction, Thread], None]
) -> None:
    def apply(tx: Transaction) -> None:
        thread = tx.thread(due.key)
        if thread and thread.version == due.version:
            change(tx, thread)

    try:
        await storage.committer.change(apply, due.key)
    except (Blocked, Rejected) as failure:  # It must not keep the others from expiring.
        log.warning("The idle thread with the key %d is kept for now. %s", due.key, failure)


async def _expire_items(storage: Storage) -> None:
    has_more = await storage.database.read(expiry.has_expired_items)
    while has_more:
        has_more = await storage.database.write(expiry.expire_items)


async def _expire_events(storage: Storage, ttl: float) -> None:
    expire = partial(expiry.expire_events, ended_before=now() - int(ttl * 1e6))
    run_ids = [""]
    while run_ids:
        run_ids = await storage.database.write(partial(expire, after=run_ids[-1]))
