"""Commits everyone's changes together: all that is ready goes into the next transaction.

A thread's changes are applied in the order in which they were submitted. When a transaction fails:

| Because                               | Then                                                    |
|---------------------------------------|---------------------------------------------------------|
| The database takes no write at all    | Clients' changes are refused, and runs' changes wait    |
| A change is rejected, or has a bug    | Each is tried alone, and that one fails                 |
| A change is slow, or waits for a lock | It is set aside with its thread's later ones, and tried |
|                                       | there with more patience, while all others go on        |
"""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field
from math import inf
from time import monotonic
from typing import Any, TypeVar

import sqlalchemy as sa

from stepwire_server.errors import RequestError, Unavailable
from stepwire_server.storage import tables
from stepwire_server.storage.database import RETRY_SECONDS, Database
from stepwire_server.storage.failures import MOST_TRIES, Blocked, DiskFull, Overdue, Rejected
from stepwire_server.storage.thread_cache import ThreadCache
from stepwire_server.storage.transaction import Transaction
from stepwire_server.storage.writer import VersionConflict, Writer

T = TypeVar("T")
log = logging.getLogger(__name__)

_LARGEST_BATCH = 512
_CLIENT_RETRY_SECONDS = 1
_CLIENT_WAIT_SECONDS = 15
_TRIES_ALONE = 3
"""A change can lose a race for a unique key, and the next try finds the winner's row."""


@dataclass(eq=False, slots=True)
class Change:
    apply: Callable[[Transaction], Any]
    """May run more than once. It raises a `RequestError` only before it has changed anything."""
    done: Callable[[Any, Exception | None], None]
    thread: int | str | None = None
    """The key or address of the thread to load for it."""
    run_id: str | None = None
    idempotency_key: str | None = None
    retry: bool = False
    submitted_at: float = field(default_factory=monotonic)
    failures: int = 0
    """Since it was set aside, and while the database took other writes."""
    obstacle: Unavailable | None = None
    """What it waits for, once it has been set aside."""


def _write_nothing(tx: Transaction) -> None:
    """It fails if the database can't be written, or if a whole table is locked."""
    tx.try_writing()
    for table in tables.metadata.tables.values():
        tx.connection().execute(table.delete().where(sa.false()))


_PROBE = Change(_write_nothing, lambda *_: None)


class Observer:
    def before_commit(self, tx: Transaction) -> None:
        """Every change has been applied, and more may be added."""

    def after_commit(self, tx: Transaction, seconds: float) -> None:
        """It comes before those who asked for the changes hear of them."""

    def after_outage(self, outage: Unavailable) -> None:
        """A transaction was cut off. It may have committed, or may still hold its locks."""


class Committer:
    def __init__(self, database: Database) -> None:
        self.observers: list[Observer] = []
        self.outage: Unavailable | None = None
        """It lasts until a write succeeds, which is tried again and again."""
        self.thread_cache = ThreadCache()
        self._database = database
        self._queue: deque[Change] = deque()
        self._task: asyncio.Task[None] | None = None
        self._aside: dict[int | str | None, deque[Change]] = {}
        """By thread, in the order of their turns."""
        self._aside_task: asyncio.Task[None] | None = None

    @property
    def lacks_room(self) -> bool:
        """Whether a write waits for room on the disk."""
        waiting = (changes[0] for changes in self._aside.values() if changes)
        return any(isinstance(change.obstacle, DiskFull) for change in waiting)

    def submit(self, change: Change) -> None:
        self._queue.append(change)
        if self._task is None:
            self._task = asyncio.create_task(self._work(), context=Context())

    async def change(
        self,
        apply: Callable[[Transaction], T],
        thread: int | str | None,
        run_id: str | None = None,
        *,
        idempotency_key: str | None = None,
        retry: bool = False,
    ) -> T:
        """Apply a change, and return its result once it is committed."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        def done(result: T, error: Exception | None) -> None:
            if not future.done():
                future.set_result(result) if error is None else future.set_exception(error)

        self.submit(Change(apply, done, thread, run_id, idempotency_key, retry))
        try:
            async with asyncio.timeout(None if retry else _CLIENT_WAIT_SECONDS):
                return await future
        except TimeoutError:
            raise Unavailable("it does not answer", in_doubt=True) from None

    async def catch_up(self, *, retry: bool = False) -> None:
        """Wait until all that was submitted before has been committed, refused or set aside."""
        await self.change(lambda _: None, None, retry=retry)

    async def idle(self, seconds: float) -> None:
        """Wait until all that is queued has been committed, or the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while task := self._task or self._aside_task:
                    await asyncio.wait([task])

    async def close(self) -> None:
        await self.idle(seconds=2)
        for task in filter(None, (self._task, self._aside_task)):
            task.cancel()
            await asyncio.wait([task])

    async def _work(self) -> None:
        try:
            while self._queue:
                await asyncio.sleep(0)  # A run's end follows its last step by a turn of the loop.
                size = min(len(self._queue), _LARGEST_BATCH)
                await self._commit([self._queue.popleft() for _ in range(size)])
                # Those just woken need two turns of the loop to bring their next change.
                await asyncio.sleep(0)
                await asyncio.sleep(0)
        finally:
            self._task = None

    async def _commit(self, batch: list[Change], tries: int = _TRIES_ALONE) -> None:
        """All others wait behind this, so only an outage may keep it for long."""
        if self._aside:
            batch = self._without_those_aside(batch)
        if not batch:
            return
        try:
            await self._transact(batch, optimistic=tries == _TRIES_ALONE)
        except Unavailable as failure:
            batch = await self._wait_for_database(failure, batch)
            if tries > 1 and not isinstance(failure, Blocked | Overdue):
                await self._commit(batch, tries - 1)
            elif len(batch) > 1:
                await self._commit_each(batch)
            elif batch:
                self._set_aside(batch[0])
        except Exception as error:
            if len(batch) > 1:
                await self._commit_each(batch)
            elif tries > 1:
                await self._commit(batch, tries - 1)
            else:
                batch[0].done(None, error)

    async def _commit_each(self, batch: list[Change]) -> None:
        for change in batch:
            await self._commit([change])
            await asyncio.sleep(0)  # Its callbacks run before the next is applied.

    def _without_those_aside(self, batch: list[Change]) -> list[Change]:
        others = []
        for change in batch:
            if change.thread is not None and change.thread in self._aside:
                self._set_aside(change)
            else:
                others.append(change)
        return others

    def _set_aside(self, change: Change) -> None:
        if change.thread not in self._aside:  # Its trouble may be brief, so its turn is next.
            self._aside = {change.thread: deque(), **self._aside}
        self._aside[change.thread].append(change)
        if self._aside_task is None:
            self._aside_task = asyncio.create_task(self._work_aside(), context=Context())

    async def _work_aside(self) -> None:
        try:
            while self._aside:
                thread, changes = next(iter(self._aside.items()))
                while changes and await self._commit_first(changes):
                    await asyncio.sleep(0)
                del self._aside[thread]
                if changes:
                    self._aside[thread] = changes
                    await asyncio.sleep(RETRY_SECONDS)
        finally:
            self._aside_task = None

    async def _commit_first(self, changes: deque[Change]) -> bool:
        """Of one thread's changes that are set aside. False if the thread must wait."""
        first = changes[0]
        try:
            # A lock is waited for patiently only once, since other threads want their turns.
            await self._try([first], None, hurried=isinstance(first.obstacle, Blocked))
        except Unavailable as failure:
            was_outage = await self._outlast_outage(failure, [])
            if not (was_outage or isinstance(failure, Blocked)):
                first.failures += 1
            if first.failures < (MOST_TRIES if first.retry else 1):
                self._wait_aside(changes, failure)
                return False
            is_own_fault = first.retry or isinstance(failure, Overdue)
            first.done(None, Rejected(failure) if is_own_fault else failure)
        except Exception as error:
            first.failures += 1
            if first.failures < _TRIES_ALONE:
                return True
            first.done(None, error)
        changes.popleft()
        return True

    def _wait_aside(self, changes: deque[Change], failure: Unavailable) -> None:
        if changes[0].obstacle is None:
            log.warning(
                "A write (thread key or address %s) waits: %s", changes[0].thread, failure.cause
            )
        changes[0].obstacle = failure
        for change in [change for change in changes if not change.retry]:
            changes.remove(change)
            change.done(None, failure)

    async def _transact(self, batch: list[Change], *, optimistic: bool) -> None:
        """First on the threads as they are known, which is quicker, and then under their locks."""
        if optimistic:
            with suppress(VersionConflict):
                await self._try(batch, self.thread_cache)
                return
        await self._try(batch, None)

    async def _try(
        self, batch: list[Change], cache: ThreadCache | None, *, hurried: bool = True
    ) -> None:
        outcomes: list[tuple[Any, Exception | None]] = []

        def apply(writer: Writer) -> Transaction:
            tx = Transaction(writer, cache)
            tx.load(
                {change.thread for change in batch if change.thread is not None},
                {change.run_id for change in batch if change.run_id},
                {change.idempotency_key for change in batch if change.idempotency_key},
            )
            for change in batch:
                try:
                    outcomes.append((change.apply(tx), None))
                except RequestError as refusal:
                    outcomes.append((None, refusal))
            for observer in self.observers:
                observer.before_commit(tx)
            tx.send()
            return tx

        started = monotonic()
        tx = await self._database.write(apply, hurried=hurried)
        # Nothing that goes wrong from here on may be taken for a failure of the commit.
        call_soon = asyncio.get_running_loop().call_soon
        call_soon(tx.remember, self.thread_cache)
        for callback in tx.after_commit:
            call_soon(callback)
        for observer in self.observers:
            call_soon(observer.after_commit, tx, monotonic() - started)
        for change, (result, error) in zip(batch, outcomes, strict=True):
            call_soon(change.done, result, error)

    async def _wait_for_database(self, failure: Unavailable, batch: list[Change]) -> list[Change]:
        """Return the changes that are to be tried again, once the database takes writes."""
        if failure.in_doubt:
            batch = _refuse_clients(batch, failure, submitted_before=inf)
        await self._outlast_outage(failure, batch)
        return batch

    async def _outlast_outage(self, failure: Unavailable, batch: list[Change]) -> bool:
        """Whether there was one. Clients' changes that it keeps waiting are taken off `batch`."""
        if failure.in_doubt or not isinstance(failure, Blocked):
            self._note_cut_off(failure)
        was_outage = False
        while outage := await self._probe():
            if self.outage is None:
                log.warning("The database is unavailable: %s", outage.cause)
            self.outage, was_outage = outage, True
            self._note_cut_off(outage)
            overdue = monotonic() - _CLIENT_RETRY_SECONDS
            batch[:] = _refuse_clients(batch, outage, overdue)
            self._queue = deque(_refuse_clients(self._queue, outage, overdue))
            await asyncio.sleep(RETRY_SECONDS)
        self.outage = None
        return was_outage

    async def _probe(self) -> Unavailable | None:
        try:
            await self._try([_PROBE], None, hurried=False)
        except Unavailable as outage:
            return Unavailable(outage.cause)
        except Exception:
            log.exception("The database rejects even a write that changes nothing.")
        return None

    def _note_cut_off(self, failure: Unavailable) -> None:
        self.thread_cache.clear()  # A standby that takes over may lack the last commits.
        for observer in self.observers:
            observer.after_outage(failure)


def _refuse_clients(
    changes: Iterable[Change], failure: Unavailable, submitted_before: float
) -> list[Change]:
    """Returns the other changes."""
    others = []
    for change in changes:
        if change.retry or change.submitted_at > submitted_before:
            others.append(change)
        else:
            change.done(None, failure)
    return others
