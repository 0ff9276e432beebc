"""Where whoever waits on a run or a thread hears that there is news of it."""

from __future__ import annotations

import asyncio
from time import monotonic
from typing import Self

from stepwire_server.events.buffer import EventBuffer
from stepwire_server.model import Run, Stage


class EventHub:
    """A topic is a run's id or a thread's address."""

    def __init__(self) -> None:
        self.trust_seconds: float | None = None
        """In a cluster: how long an attempt counts as this server's after the database said so."""
        self.closed = False
        """The server is shutting down, and every wait should end."""
        self.buffers: dict[str, EventBuffer] = {}
        """The events of the runs that this server is executing, by the run's id."""
        self.subscriptions: dict[str, set[Subscription]] = {}

    def open_buffer(self, run: Run) -> EventBuffer:
        """For an attempt that begins here. It takes the place of any earlier attempt's."""
        self.buffers[run.id] = buffer = EventBuffer(run, self.publish_events)
        if self.trust_seconds:
            buffer.trusted_until = monotonic() + self.trust_seconds
        return buffer

    def live(self, run: Run) -> EventBuffer | None:
        """The run's buffer, unless its attempt may have been superseded."""
        buffer = self.buffers.get(run.id)
        return (
            buffer if buffer and buffer.is_trusted and buffer.run.attempt >= run.attempt else None
        )

    def trust(self, buffer: EventBuffer, confirmed_at: float) -> None:
        had_lapsed = not buffer.is_trusted
        buffer.trusted_until = confirmed_at + (self.trust_seconds or 0)
        if had_lapsed:
            self.publish(buffer.run.id)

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

    __slots__ = (
        *("_has_news", "_hub", "_position", "_stage", "_topic", "_waiter"),
        *("ended_run", "hears_events", "stale"),
    )

    def __init__(self, hub: EventHub, topic: str, hears_events: bool) -> None:
        self.ended_run: Run | None = None
        self.hears_events = hears_events
        self.stale = True
        """What it is about may have changed. Whoever reads that again clears this first."""
        self._hub = hub
        self._topic = topic
        self._has_news = False
        self._waiter: asyncio.Future[None] | None = None
        self._stage: Stage | None = None
        self._position = 0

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

    def compare(self, stage: Stage | None, last_event_id: int) -> None:
        """Wake it if the database is not as it was last seen, since news of that was missed."""
        if self._waiter is None:
            return
        if stage != self._stage:
            self.wake()
        elif self.hears_events and last_event_id > self._position:
            self.notify()

    async def wait(self, stage: Stage | None, position: int = 0) -> None:
        """Return once there has been news since the last wait. The arguments are what is known."""
        self._stage, self._position = stage, position
        if not self._has_news and not self._hub.closed:
            self._waiter = asyncio.get_running_loop().create_future()
            await self._waiter
        self._has_news = False
