"""Streams that follow a thread from run to run, in either protocol."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing

from stepwire.messages import Reply
from stepwire_server.events.follower import EventFilter
from stepwire_server.events.sharing import Chunk, as_chunk
from stepwire_server.langgraph_api.bodies import SubscriptionQuery
from stepwire_server.langgraph_api.modes import requested_modes
from stepwire_server.langgraph_api.streams.classic import BEFORE_START, RunFrames, ended_run
from stepwire_server.langgraph_api.streams.protocol import SEQS_PER_EPOCH, RunEvents, last_epoch
from stepwire_server.model import Caller, Run, RunOptions, Thread
from stepwire_server.service import Service
from stepwire_server.storage.events import END

AFTER_END = 2**62
"""The position within a run of a client that has had all of it."""


async def classic_frames(
    service: Service, thread: Thread, cursor: tuple[int, int], *, with_modes: bool
) -> AsyncGenerator[Chunk]:
    """`cursor` is the epoch in which a run started, and a position among that run's events."""
    epoch, position = cursor
    async with aclosing(service.runs.follow_thread(Caller(thread.owner), thread.id, epoch)) as runs:
        async for _, run in runs:
            first_epoch = run.first_epoch or 0
            after = position if first_epoch <= epoch else BEFORE_START
            if after == AFTER_END:
                continue
            options = RunOptions.decoded(run.options)
            modes = requested_modes(options) if with_modes else ()
            frames = RunFrames(run, modes, after, b"%d-" % first_epoch)
            done = frames.numbered("metadata", {"status": "run_done", "run_id": run.id}, AFTER_END)
            async with aclosing(
                frames.chunks(service, subgraphs=options.subgraphs, closing=done)
            ) as chunks:
                async for chunk in chunks:
                    yield chunk


async def protocol_frames(
    service: Service, caller: Caller, thread_id: str, subscription: SubscriptionQuery
) -> AsyncGenerator[Chunk]:
    """A new stream replays the latest run. All that earlier ones left is in that run's state."""
    epoch = subscription.since // SEQS_PER_EPOCH if subscription.since else None
    orphans: list[Reply] = []
    async with aclosing(service.runs.follow_thread(caller, thread_id, epoch)) as runs:
        async for thread, run in runs:
            replay = not run.events_expired and (epoch is not None or not _is_outdated(thread, run))
            forks = RunOptions.decoded(run.options).checkpoint_id is not None
            events = RunEvents(run, subscription, orphans, forks=forks)
            async with aclosing(_run_events(service, run, events, replay=replay)) as chunks:
                async for chunk in chunks:
                    yield chunk
            epoch, orphans = last_epoch(run), events.orphans


def _is_outdated(thread: Thread, run: Run) -> bool:
    """Whether its values would replace newer ones: it was rolled back, or the state was edited."""
    was_edited = thread.epoch > last_epoch(run) and thread.last_run == run.id and not thread.holder
    return run.ended and (run.cancel == "rollback" or was_edited)


async def _run_events(
    service: Service, run: Run, events: RunEvents, *, replay: bool
) -> AsyncGenerator[Chunk]:
    modes = RunOptions.decoded(run.options).recorded_modes - {"debug"}
    yield events.opening(await service.runs.input(run))
    if not replay:
        yield events.ending(run)
        return
    async with aclosing(service.runs.follow(run, 0, EventFilter(modes, subgraphs=True))) as batches:
        async for batch in batches:
            if batch[-1].mode == END:
                yield as_chunk(events.ending(await ended_run(service, run, batch[-1])))
            else:
                yield as_chunk(events.render(batch))
