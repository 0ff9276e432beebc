"""Where whoever waits on a run or a thread hears that there is news of it."""

from __future__ import annotations

import asyncio
from typing import Self

from stepwire_server.storage.rows import Run


class Board:
    """A topic is a run's id or a thread's address.

    With `poll_seconds`, a wait ends that soon anyway, so news that was missed only delays.
    """

    def __init__(self, poll_seconds: float | None = None) -> None:
        self.poll_seconds = poll_seconds
        self.closed = False
        """The server is shutting down, and every wait should end."""
        self.watches: dict[str, set[Watch]] = {}

    def watch(self, topic: str, *, hears_events: bool = False) -> Watch:
        return Watch(self, topic, hears_events)

    def post(self, topic: str, run: Run | None = None) -> None:
        """Wake the topic's watchers. With the run as it now is, they needn't read it."""
        for watch in self.watches.get(topic, ()):
            watch.wake(run)

    def post_events(self, run_id: str) -> None:
        """The run has new events, and is otherwise as it was. Only its followers care."""
        for watch in self.watches.get(run_id, ()):
            if watch.hears_events:
                watch.rouse()

    def post_all(self) -> None:
        for topic in self.watches:
            self.post(topic)

    def close(self) -> None:
        self.closed = True
        self.post_all()


class Watch:
    """Enter it before reading what it is about, so that no news can fall in between."""

    __slots__ = ("_board", "_has_news", "_topic", "_waiter", "ended_run", "hears_events", "stale")

    def __init__(self, board: Board, topic: str, hears_events: bool) -> None:
        self.ended_run: Run | None = None
        self.hears_events = hears_events
        self.stale = True
        """What it is about may have changed. Whoever reads that again clears this first."""
        self._board = board
        self._topic = topic
        self._has_news = False
        self._waiter: asyncio.Future[None] | None = None

    def __enter__(self) -> Self:
        self._board.watches.setdefault(self._topic, set()).add(self)
        return self

    def __exit__(self, *_: object) -> None:
        watches = self._board.watches[self._topic]
        watches.remove(self)
        if not watches:
            del self._board.watches[self._topic]

    def wake(self, run: Run | None = None) -> None:
        if run is not None and run.ended:
            self.ended_run = run
        self.stale = True
        self.rouse()

    def rouse(self) -> None:
        self._has_news = True
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    async def wait(self, *, poll: bool = True) -> None:
        """Return once there has been news since the last wait."""
        if not self._has_news and not self._board.closed:
            loop, seconds = asyncio.get_running_loop(), self._board.poll_seconds
            self._waiter = loop.create_future()
            timer = loop.call_later(seconds, self.wake) if seconds and poll else None
            try:
                await self._waiter
            finally:
                if timer:
                    timer.cancel()
        self._has_news = False
