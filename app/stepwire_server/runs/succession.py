"""Follows a thread from run to run."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from functools import partial

from stepwire_server.model import Caller, Run, Thread, address_of
from stepwire_server.runs.parts import Parts
from stepwire_server.storage.run_queries import run_started_after, run_started_by
from stepwire_server.storage.thread_queries import get_thread


async def runs_in_order(
    parts: Parts, caller: Caller, thread_id: str, epoch: int | None
) -> AsyncGenerator[tuple[Thread, Run]]:
    """Each run of a thread once it has started, in the order of execution.

    That is not the order of arrival: a resume goes ahead of the queue, and a run that is cancelled
    while queued never starts. The first is the run that had the given epoch, or with None the
    latest. The thread need not exist yet. This ends when it is deleted, or the server stops.
    """
    hub, read = parts.hub, parts.storage.database.read
    look = partial(get_thread, owner=caller.identity, thread_id=thread_id)
    with hub.subscribe(address_of(caller.identity, thread_id)) as subscription:
        thread = await read(look)
        key, position = thread and thread.key, 0
        if thread:
            position = thread.epoch if epoch is None else min(thread.epoch, epoch)
            if run := await read(partial(run_started_by, thread=thread, epoch=position)):
                yield thread, run
        while not hub.closed:
            thread = await read(look)
            if key is not None and (thread is None or thread.key != key):
                return
            if thread and thread.epoch > position:
                key = thread.key
                run = await read(partial(run_started_after, thread=thread, epoch=position))
                position = run.first_epoch or 0 if run else thread.epoch
                if run:
                    yield thread, run
                    continue
            await subscription.wait()
