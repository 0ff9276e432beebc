"""Commits everyone's changes together: all that is ready goes into the next transaction.

Changes are applied in the order in which they were submitted. One that fails is retried alone, so
it takes no other down with it. While the database is away, a client's change is refused, and a
run's waits.
"""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, TypeVar

from stepwire_server.errors import RequestError, Unavailable
from stepwire_server.storage.database import RETRY_SECONDS, Database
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


@dataclass(slots=True)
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


_NO_CHANGE = Change(lambda _: None, lambda *_: None, retry=True)


class Observer:
    def before_commit(self, tx: Transaction) -> None:
        """Every change has been applied, and more may be added."""

    def after_commit(self, tx: Transaction, seconds: float) -> None:
        """It comes before those who asked for the changes hear of them."""

    def after_outage(self, outage: Unavailable) -> None:
        """A transaction has failed through no fault of its changes."""


class Committer:
    def __init__(self, database: Database) -> None:
        self.observers: list[Observer] = []
        self.outage: Unavailable | None = None
        """It lasts until a write succeeds, which is tried again and again."""
        self.thread_cache = ThreadCache()
        self._database = database
        self._queue: deque[Change] = deque()
        self._task: asyncio.Task[None] | None = None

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
        """Wait until all that was submitted before has been committed or refused."""
        await self.change(lambda _: None, None, retry=retry)

    async def idle(self, seconds: float) -> None:
        """Wait until all that is queued has been committed, or the time is up."""
        if self._task:
            await asyncio.wait([self._task], timeout=seconds)

    async def close(self) -> None:
        await self.idle(seconds=2)
        if task := self._task:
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
        while True:
            try:
                await self._transact(batch, optimistic=tries == _TRIES_ALONE and not self.outage)
                break
            except Unavailable as outage:
                batch = await self._wait_for_database(outage, batch)
            except Exception as error:
                if len(batch) > 1:
                    for change in batch:
                        await self._commit([change])
                        await asyncio.sleep(0)  # Its callbacks run before the next is applied.
                elif tries > 1:
                    await self._commit(batch, tries - 1)
                else:
                    batch[0].done(None, error)
                break

    async def _transact(self, batch: list[Change], *, optimistic: bool) -> None:
        """First on the threads as they are known, which is quicker, and then under their locks."""
        if optimistic:
            with suppress(VersionConflict):
                await self._try(batch, self.thread_cache)
                return
        await self._try(batch, None)

    async def _try(self, batch: list[Change], cache: ThreadCache | None) -> None:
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
            if self.outage:
                tx.try_writing()
            for observer in self.observers:
                observer.before_commit(tx)
            tx.send()
            return tx

        started = monotonic()
        tx = await self._database.write(apply)
        self.outage = None
        # Nothing that goes wrong from here on may be taken for a failure of the commit.
        call_soon = asyncio.get_running_loop().call_soon
        call_soon(tx.remember, self.thread_cache)
        for callback in tx.after_commit:
            call_soon(callback)
        for observer in self.observers:
            call_soon(observer.after_commit, tx, monotonic() - started)
        for change, (result, error) in zip(batch, outcomes, strict=True):
            call_soon(change.done, result, error)

    async def _wait_for_database(self, outage: Unavailable, batch: list[Change]) -> list[Change]:
        """Refuse the clients' changes that can't be tried again, wait, and return the others."""
        if self.outage is None:
            log.warning("The database is unavailable: %s", outage.cause)
        self.outage = outage
        self.thread_cache.clear()  # A standby that takes over may lack the last commits.
        for observer in self.observers:
            observer.after_outage(outage)
        overdue = monotonic() - _CLIENT_RETRY_SECONDS

        def keep(change: Change, *, tried: bool) -> bool:
            if change.retry or (change.submitted_at > overdue and not (tried and outage.in_doubt)):
                return True
            change.done(None, outage)
            return False

        self._queue = deque(change for change in self._queue if keep(change, tried=False))
        batch = [change for change in batch if keep(change, tried=True)]
        await asyncio.sleep(RETRY_SECONDS)
        return batch or [_NO_CHANGE]
