"""Follows a run's events from any id: from memory while keeping up, from the database if not."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Collection
from dataclasses import dataclass
from functools import partial

from stepwire_server.errors import Gone, Invalid
from stepwire_server.json_text import Fragment, dumps
from stepwire_server.runs.board import Watch
from stepwire_server.runs.event_log import EventLog
from stepwire_server.runs.parts import Parts
from stepwire_server.runs.requests import RunOptions
from stepwire_server.runs.worker import Worker
from stepwire_server.storage.events import END, IDS_PER_ATTEMPT, RESTART, Event, EventReader
from stepwire_server.storage.queries import get_run
from stepwire_server.storage.rows import Run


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
        self, parts: Parts, worker: Worker, run: Run, after: int, wanted: EventFilter
    ) -> None:
        self._parts = parts
        self._worker = worker
        self._run = run
        self._position = after
        self._wanted = wanted
        self._live: EventLog | None = None
        storage = parts.storage
        self._stored = EventReader(storage.database, run, storage.document_reader(run.thread_key))

    async def batches(self) -> AsyncGenerator[list[Event]]:
        """Every wanted event, once and in order, and then `end`.

        At a shutdown it stops without `end`. If events are gone, it raises rather than skip them.
        """
        board = self._parts.board
        with board.watch(self._run.id, hears_events=True) as watch, self._parts.monitor.following():
            while True:
                # The run is looked at first, so that all events of an ended run are then found.
                is_executing = await self._look_at_run(watch)
                start: int | None = self._position
                async for batch in self._next_batches():
                    if batch:
                        yield batch
                # The path of each token, for as long as the follower keeps up.
                while (live := self._live) and not live.closed and not board.closed:
                    if (events := live.after(self._position)) is None:
                        break
                    if not events:
                        await watch.wait(poll=False)
                    elif batch := self._advance_over(events):
                        yield batch
                    start = None
                if self._run.ended and (self._is_at_end() or self._position == start):
                    break
                if self._position == start:
                    if board.closed:
                        return
                    await watch.wait(poll=not is_executing)
        # An end that begins an attempt's ids doesn't say which event came last.
        if not self._is_at_end() and (self._run.end_id or 0) % IDS_PER_ATTEMPT != 1:
            raise Gone(
                "events_expired", "The run's events were deleted while they were being read."
            )
        yield [_end_event(self._run)]

    async def _look_at_run(self, watch: Watch) -> bool:
        """Bring the run up to date, and say whether this process is executing it."""
        execution = self._worker.executions.get(self._run.id)
        self._live = execution.events if execution else self._live
        self._run = watch.ended_run or self._run
        if execution is None and not self._run.ended and watch.stale:
            watch.stale = False
            read = partial(get_run, owner=self._run.owner, run_id=self._run.id)
            if (run := await self._parts.storage.database.read(read)) is None:
                raise Gone("thread_deleted", "The run's thread was deleted.")
            self._run = run
        if self._live and execution is None and self._run.end_id != self._live.last_id + 1:
            self._live = None  # That attempt didn't end the run, so its log is not the whole rest.
        return execution is not None

    async def _next_batches(self) -> AsyncGenerator[list[Event]]:
        live, start = self._live, self._position
        if self._is_at_end():
            return
        if live is None or (events := live.after(start)) is None:
            async for position, batch in self._stored.batches(start, self._wanted):
                self._position = position
                yield batch
                await asyncio.sleep(0)  # Reading SQLite never suspends, and others must have turns.
            if live is None or self._position != start:
                return
            # All of the earlier attempts' events have been read.
            if (events := live.after(max(start, live.start_id))) is None:
                return
        if events:
            yield self._advance_over(events)

    def _advance_over(self, events: list[Event]) -> list[Event]:
        self._position = events[-1].id
        return [event for event in events if self._wanted(event.mode, event.ns)]

    def _is_at_end(self) -> bool:
        return self._run.end_id is not None and self._position >= self._run.end_id - 1


def _end_event(run: Run) -> Event:
    outcome = {
        "run_id": run.id,
        "status": run.status,
        "interrupts": Fragment(run.interrupts or b"[]"),
        "error": Fragment(run.error or b"null"),
    }
    return Event(run.end_id or 0, END, (), dumps(outcome))
