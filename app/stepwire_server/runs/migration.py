"""Converts the threads that an earlier release hosted on LangGraph's loop, each when it is needed.

Invariants:
- A thread's records are replaced in the transaction that changes its `engine`, and only if nothing
  has written to it since they were read. Its epoch stays, so a resume can name the pause it saw.
- While a run holds a thread, only that run's attempt stores the conversion, since its claim has
  fenced off every other writer. A read meanwhile converts for itself.
- What the holder has written stays apart from the rest, under its first epoch. That is how a
  recovery knows that the input was applied, and how a rollback finds what to delete.

Say that a run was claimed in epoch 4, wrote, and crashed, and is now claimed in epoch 5. The
records from before epoch 4 are converted and stored under 3. Then all are converted, and those that
differ are stored under 4.
"""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from functools import partial

from stepwire import Record
from stepwire_server.errors import Conflict, Invalid, Superseded
from stepwire_server.executor.calls import ConvertThread
from stepwire_server.executor.channel import CallFailed
from stepwire_server.model import ENGINE, HOSTED, Run, Thread
from stepwire_server.pool.executors import Executors
from stepwire_server.storage.failures import Blocked, Rejected
from stepwire_server.storage.records import load_thread
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.thread_queries import get_thread_by_key, resting_hosted_threads
from stepwire_server.storage.transaction import Transaction

log = logging.getLogger(__name__)


class Migration:
    def __init__(self, storage: Storage, executors: Executors) -> None:
        self._storage = storage
        self._executors = executors

    async def for_request(self, thread: Thread) -> list[Record] | None:
        """The records to read in place of the thread's, or None if its own are converted now."""
        if thread.engine != HOSTED or (found := await self._load(thread, retry=False)) is None:
            return None
        thread, records = found
        converted = await self._converted(thread, thread.graph, [it for _, it in records])
        if thread.holder or not await self._store(thread, {thread.epoch: converted}, retry=False):
            return converted
        return None

    async def for_attempt(self, claimed: Thread, run: Run) -> None:
        if (found := await self._load(claimed, retry=True)) is None:
            return
        (_, records), first_epoch = found, run.first_epoch
        assert first_epoch, "A claim sets it."
        convert = partial(self._converted, claimed, run.graph)
        earlier = await convert([record for epoch, record in records if epoch < first_epoch])
        by_epoch = {first_epoch - 1: earlier}
        if own := {record[:2] for epoch, record in records if epoch >= first_epoch}:
            known, whole = set(earlier), await convert([record for _, record in records])
            by_epoch[first_epoch] = [it for it in whole if it not in known or it[:2] in own]
        if not await self._store(claimed, by_epoch, retry=True):
            raise Superseded

    async def convert_all(self) -> None:
        """Those at rest whose graph is served, one at a time. Any other waits until it is used."""
        after, read = 0, self._storage.database.read
        while threads := await read(partial(resting_hosted_threads, after=after)):
            after = threads[-1].key
            for thread in threads:
                try:
                    if thread.graph in self._executors.graphs:
                        await self.for_request(thread)
                except (Blocked, CallFailed, Conflict, Invalid, Rejected) as failure:
                    log.warning(
                        "The thread with the key %d stays as it is. %s", thread.key, failure
                    )

    async def _load(
        self, thread: Thread, *, retry: bool
    ) -> tuple[Thread, list[tuple[int, Record]]] | None:
        """The thread and its records with their epochs, if those are still in the hosted form."""
        read = partial(self._storage.read, retry=retry)
        find = partial(get_thread_by_key, key=thread.key)
        before = await read(find)
        if before is None or before.engine != HOSTED:
            return None
        records = await read(partial(load_thread, thread_key=thread.key))
        after = await read(find)
        return (before, records) if after and after.engine == HOSTED else None

    async def _converted(
        self, thread: Thread, graph: str | None, records: Sequence[Record]
    ) -> list[Record]:
        if not records:
            return []
        return await self._executors.call(
            ConvertThread(graph or "", thread.id, records), thread.key
        )

    async def _store(
        self, seen: Thread, by_epoch: Mapping[int, Sequence[Record]], *, retry: bool
    ) -> bool:
        """Whether the thread is converted now, by this call or by another."""

        def replace(tx: Transaction) -> bool:
            thread = tx.thread(seen.key)
            if thread is None or (thread.epoch, thread.holder) != (seen.epoch, seen.holder):
                return False
            if thread.engine == HOSTED:
                thread.engine = ENGINE
                tx.replace_records(thread, by_epoch)
            return True

        return await self._storage.committer.change(replace, seen.key, retry=retry)
