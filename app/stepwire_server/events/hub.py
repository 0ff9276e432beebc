"""Where whoever waits on a run or a thread hears that there is news of it."""

from __future__ import annotations

import asyncio
from typing import Self

from stepwire_server.events.buffer import EventBuffer
from stepwire_server.model import Run


class EventHub:
    """A topic is a run's id or a thread's address."""

    def __init__(self) -> None:
        self.poll_seconds: float | None = None
        """If set, a wait ends that soon anyway, so news that was missed only delays."""
        self.closed = False
        """The server is shutting down, and every wait should end."""
        self.buffers: dict[str, EventBuffer] = {}
        """The events of the runs that this server is executing, by the run's id."""
        self.subscriptions: dict[str, set[Subscription]] = {}

    def open_buffer(self, run: Run) -> EventBuffer:
        """For an attempt that begins here. It takes the place of any earlier attempt's."""
        self.buffers[run.id] = buffer = EventBuffer(run, self.publish_events)
        return buffer

    def close_buffer(self, buffer: EventBuffer) -> None:
        if self.buffers.get(buffer.run.id) is buffer:
            del self.buffers[buffer.run.id]
        self.publish(buffer.run.id)

    def subscribe(self, topic: str, *, hears_events: bool = False) -> Subscription:
        return Subscription(self, topic, hears_events)

    def publish(self, topic: str, run: Run | None = None) -> None:
        """Wake the topic's subscribers. With the run as it now is, they needn't read it."""
        for subscription in self.subscriptions.get(topic, ()):
            subscription.wake(run)

    def publish_events(self, run_id: str) -> None:
        """The run has new events, and is otherwise as it was. Only its followers care."""
        for subscription in self.subscriptions.get(run_id, ()):
            if subscription.hears_events:
                subscription.notify()

    def publish_all(self) -> None:
        for topic in self.subscriptions:
            self.publish(topic)

    def close(self) -> None:
        self.closed = True
        self.publish_all()


class Subscription:
    """Enter it before reading what it is about, so that no news can fall in between."""

    __slots__ = ("_has_news", "_hub", "_topic", "_waiter", "ended_run", "hears_events", "stale")

    def __init__(self, hub: EventHub, topic: str, hears_events: bool) -> None:
        self.ended_run: Run | None = None
        self.hears_events = hears_events
        self.stale = True
        """What it is about may have changed. Whoever reads that again clears this first."""
        self._hub = hub
        self._topic = topic
        self._has_news = False
        self._waiter: asyncio.Future[None] | None = None

    def __enter__(self) -> Self:
        self._hub.subscriptions.setdefault(self._topic, set()).add(self)
        return self

    def __exit__(self, *_: object) -> None:
        subscriptions = self._hub.subscriptions[self._topic]
        subscriptions.remove(self)
        if not subscriptions:
            del self._hub.subscriptions[self._topic]

    def wake(self, run: Run | None = None) -> None:
        if run is not None and run.ended:
            self.ended_run = run
        self.stale = True
        self.notify()

    def notify(self) -> None:
        self._has_news = True
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    async def wait(self, *, poll: bool = True) -> None:
        """Return once there has been news since the last wait."""
        if not self._has_news and not self._hub.closed:
            loop, seconds = asyncio.get_running_loop(), self._hub.poll_seconds
            self._waiter = loop.create_future()
            timer = loop.call_later(seconds, self.wake) if seconds and poll else None
            try:
                await self._waiter
            finally:
                if timer:
                    timer.cancel()
        self._has_news = False
