"""Readers that advance a run when they have nothing left to read.

Each is written once, as async code. For a blocking run that code never suspends, so the blocking
protocols only step it by hand.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from contextlib import aclosing
from itertools import tee
from typing import Any, Generic, TypeVar

from stepwire.scheduling import iterate, run_without_loop

T = TypeVar("T")


class Pump:
    """Hands a run's events to `deliver` one at a time, and calls `close` after the last."""

    deliver: Callable[[Any], Awaitable[None]]
    close: Callable[[BaseException | None], Awaitable[None]]
    _fetch: asyncio.Future[None] | None = None
    _ending = False

    def __init__(self, events: AsyncGenerator[Any], *, blocking: bool) -> None:
        self.blocking = blocking
        self._events = events

    @property
    def has_ended(self) -> bool:
        return self._ending and (self._fetch is None or self._fetch.done())

    async def advance(self) -> None:
        """Return once there has been one more event, or the end."""
        if self.blocking:
            await self._next()
            return
        # The fetch is a task, so that concurrent readers share it and `abort` can cancel it.
        if self._fetch is None or self._fetch.done():
            self._fetch = asyncio.ensure_future(self._next())
        try:
            await asyncio.wait([self._fetch])
        except asyncio.CancelledError as cancellation:
            await self.abort(cancellation)
            raise

    async def abort(self, error: BaseException | None = None) -> None:
        if not self._ending:
            self._ending = True
            if self.blocking:
                await self._end(error)
            else:  # Readers wait for the end as they would for an event.
                self._fetch = asyncio.ensure_future(self._end(error, self._fetch))
        if self._fetch:
            await asyncio.wait([self._fetch])

    async def _next(self) -> None:
        try:
            await self.deliver(await anext(self._events))
        except BaseException as error:
            if not self._ending:
                self._ending = True
                await self._end(None if isinstance(error, StopAsyncIteration) else error)
            if not isinstance(error, Exception):
                raise

    async def _end(
        self, error: BaseException | None, fetch: asyncio.Future[None] | None = None
    ) -> None:
        try:
            if fetch and fetch.cancel():
                await asyncio.wait([fetch])
            await self._events.aclose()
        finally:
            await self.close(error)


class Source(Generic[T]):
    """Items that the pump brings. Once they are read, whatever ended them is raised."""

    done = False
    error: BaseException | None = None

    def __init__(self, pump: Pump) -> None:
        self._pump = pump

    def close(self, error: BaseException | None = None) -> None:
        if not self.done:
            self.done, self.error = True, error

    async def wait(self) -> None:
        while not self.done:
            await self._pump.advance()
        if self.error is not None:
            raise self.error

    def __aiter__(self) -> AsyncGenerator[T]:
        raise NotImplementedError

    def __iter__(self) -> Iterator[T]:
        self._require_blocking()
        return iterate(self.__aiter__())

    def _require_blocking(self) -> None:
        if not self._pump.blocking:
            raise TypeError("This belongs to astream_events(): use `async for` or `await`.")


class Projection(Source[T]):
    """A stream for one reader. Items are kept only from the time that it starts to read."""

    _take: Callable[[T], None] | None = None

    def push(self, item: T) -> None:
        if self._take:
            self._take(item)

    def subscribe(self, take: Callable[[T], None]) -> None:
        if self._take:
            raise RuntimeError("This projection already has a subscriber. Use tee(n) for more.")
        self._take = take

    def tee(self, n: int = 2) -> tuple[Iterator[T], ...]:
        return tee(self, n)

    def atee(self, n: int = 2) -> tuple[AsyncGenerator[T], ...]:
        queues: list[deque[T]] = [deque() for _ in range(n)]

        def take(item: T) -> None:
            for queue in queues:
                queue.append(item)

        self.subscribe(take)
        return tuple(map(self._read, queues))

    def __aiter__(self) -> AsyncGenerator[T]:
        queue: deque[T] = deque()
        self.subscribe(queue.append)
        return self.drain(queue)

    async def drain(self, queue: deque[Any]) -> AsyncGenerator[Any]:
        try:
            async with aclosing(self._read(queue)) as items:
                async for item in items:
                    yield item
        finally:
            self._take = lambda _: None  # Nothing piles up for a reader that has left.

    async def _read(self, queue: deque[Any]) -> AsyncGenerator[Any]:
        while queue or not self.done:
            if queue:
                yield queue.popleft()
            else:
                await self._pump.advance()
        await self.wait()


class Recording(Source[T]):
    """A part of one message: its deltas, which can be read again, and the value they come to."""

    def __init__(self, pump: Pump, value: Callable[[list[T]], Any]) -> None:
        super().__init__(pump)
        self.items: list[T] = []
        self._value = value

    async def __aiter__(self) -> AsyncGenerator[T]:
        position = 0
        while position < len(self.items) or not self.done:
            if position < len(self.items):
                yield self.items[position]
                position += 1
            else:
                await self._pump.advance()
        await self.wait()

    async def result(self) -> Any:
        await self.wait()
        return self._value(self.items)

    def get(self) -> Any:
        self._require_blocking()
        return run_without_loop(self.result())

    def __await__(self) -> Generator[Any, None, Any]:
        return self.result().__await__()

    def __str__(self) -> str:
        return str(self.get()) if self._pump.blocking else repr(self)
