"""Follows a run's events from any id: from memory while keeping up, from the database if not."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import cast

from stepwire_server.errors import Gone, Invalid
from stepwire_server.events.buffer import EventBuffer
from stepwire_server.events.hub import EventHub, Subscription
from stepwire_server.events.sharing import LARGE_BYTES, share
from stepwire_server.json_text import Fragment, dumps
from stepwire_server.model import Run, RunOptions
from stepwire_server.storage.events import END, RESTART, Event, EventReader, last_id_of
from stepwire_server.storage.run_queries import get_run
from stepwire_server.storage.storage import Storage


@dataclass(frozen=True, slots=True)
class EventFilter:
    modes: Collection[str]
    subgraphs: bool

    def __call__(self, mode: str, ns: tuple[str, ...]) -> bool:
        return (mode in self.modes and (self.subgraphs or not ns)) or mode == RESTART

    @staticmethod
    def among_recorded(
        run: Run, modes: Collection[str] | None, subgraphs: bool | None
    ) -> EventFilter:
        """By default, what the run's request named, or else its `values`."""
        options = RunOptions.decoded(run.options)
        if missing := sorted(set(modes or ()) - options.recorded_modes):
            raise Invalid(
                "not_recorded",
                f"This run records {sorted(options.recorded_modes)}. To follow {missing}, name "
                "them in stream_mode when posting the run.",
            )
        if subgraphs and not options.subgraphs:
            raise Invalid(
                "not_recorded",
                'This run records no events of subgraphs. Post it with "subgraphs": true.',
            )
        shown = frozenset(modes or options.stream_mode or ["values"])
        return EventFilter(shown, options.subgraphs if subgraphs is None else subgraphs)


def check_not_expired(run: Run) -> None:
    if run.events_expired:
        raise Gone(
            "events_expired", f"The events of run {run.id} have expired. Its outcome is kept."
        )


class Follower:
    def __init__(
        self, storage: Storage, hub: EventHub, run: Run, after: int, wanted: EventFilter
    ) -> None:
        self._storage = storage
        self._hub = hub
        self._run = run
        self._position = after
        self._wanted = wanted
        self._live: EventBuffer | None = None
        self._stored = self._new_reader()
        self._last_large: memoryview | None = None

    async def batches(
        self, while_open: AbstractContextManager[object]
    ) -> AsyncGenerator[list[Event]]:
        """Every wanted event, once and in order, and then `end`.

        At a shutdown it stops without `end`. If events are gone, it raises rather than skip them.
        """
        hub, wanted = self._hub, self._wanted
        with hub.subscribe(self._run.id, hears_events=True) as subscription, while_open:
            while True:
                # The run is looked at first, so that all events of an ended run are then found.
                if subscription.stale or self._doubts_buffer():
                    await self._look_at_run(subscription)
                if self._run.ended and self._position >= (self._run.end_id or 0) - 1:
                    break
                start = self._position
                events = self._live.after(start) if self._live else None
                if events:
                    if len(events) > 1 and _ends_large(events):
                        events.pop()
                    self._position = events[-1].id
                    if batch := [event for event in events if wanted(event.mode, event.ns)]:
                        yield batch
                elif events is None:
                    async for batch in self._stored_batches():
                        yield batch
                if self._position != start:
                    continue
                if self._run.ended:
                    self._check_complete()
                    break
                if hub.closed:
                    return
                known = self._live.run if self._live else self._run
                await subscription.wait(known.stage, self._position)
        yield [_end_event(self._run)]

    def _doubts_buffer(self) -> bool:
        return self._live is not None and not self._live.is_trusted and not self._run.ended

    async def _look_at_run(self, subscription: Subscription) -> None:
        """Bring the run up to date, and the buffer from which its newest events can be had."""
        subscription.stale = False
        self._run = subscription.ended_run or self._run
        if buffer := self._hub.live(self._run):
            self._live = buffer
            return
        if not self._run.ended:
            read = partial(get_run, owner=self._run.owner, run_id=self._run.id)
            if (run := await self._storage.database.read(read)) is None:
                raise Gone("thread_deleted", "The run's thread was deleted.")
            self._run = run
        if self._live and self._run.end_id != self._live.last_id + 1:
            self._live = None  # That attempt didn't end the run, so its buffer is not all the rest.

    async def _stored_batches(self) -> AsyncGenerator[list[Event]]:
        start = self._position
        large: list[Event] = []
        async for position, batch in self._stored.batches(start, self._wanted):
            self._position = position
            if _ends_large(batch):
                large = [self._shared(batch.pop())]
                break
            if batch:
                yield batch
            await asyncio.sleep(0)  # Reading SQLite never suspends, and others must have turns.
        if large:
            self._stored = self._new_reader()  # The old one has a copy of its own.
            if batch:
                yield batch
            yield large
            await asyncio.sleep(0)
        if self._live and self._position == start:  # Earlier attempts have no more.
            self._position = max(start, self._live.start_id)

    def _new_reader(self) -> EventReader:
        storage, run = self._storage, self._run
        return EventReader(storage.database, run, storage.state_json_reader(run))

    def _shared(self, event: Event) -> Event:
        self._last_large = share(event.data)
        return event._replace(data=cast(bytes, self._last_large.obj))

    def _check_complete(self) -> None:
        """For an ended run of which no more events are found."""
        if self._position < (last_id_of(self._run) or 0):
            raise Gone("events_expired", "The run's events were deleted while being read.")


def _ends_large(batch: list[Event]) -> bool:
    """A large event is always its batch's last. Sent alone, it is the same frame for everyone."""
    return bool(batch) and len(batch[-1].data) >= LARGE_BYTES


def _end_event(run: Run) -> Event:
    outcome = {
        "run_id": run.id,
        "status": run.status,
        "interrupts": Fragment(run.interrupts or b"[]"),
        "error": Fragment(run.error or b"null"),
    }
    return Event(run.end_id or 0, END, (), dumps(outcome))
