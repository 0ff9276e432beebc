"""Goes through threads and runs: page by page, or run by run as a thread executes them."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Collection
from dataclasses import replace
from functools import partial

from stepwire_server.runs import checks
from stepwire_server.runs.parts import Parts
from stepwire_server.runs.requests import Caller
from stepwire_server.storage import pages
from stepwire_server.storage.pages import Page, ThreadSearch
from stepwire_server.storage.queries import get_thread
from stepwire_server.storage.rows import Run, RunStatus, Thread, address_of

_LAST_TURN = 2**31 - 1


async def search_threads(
    parts: Parts, caller: Caller, search: ThreadSearch, page: Page
) -> tuple[list[Thread], int]:
    """A page of the matching threads, and how many match in all."""
    checks.check_metadata_filter(search.metadata)
    if search.ids is not None:
        search = replace(search, ids=list(filter(checks.is_thread_id, search.ids)))
    read = partial(pages.thread_page, owner=caller.identity, search=search, page=page)
    return await parts.storage.database.read(read)


async def list_runs(
    parts: Parts, thread: Thread, statuses: Collection[RunStatus] | None, page: Page
) -> list[Run]:
    read = partial(pages.run_page, thread=thread, statuses=statuses, page=page)
    return await parts.storage.database.read(read)


async def runs_in_order(
    parts: Parts, caller: Caller, thread_id: str, turn: int | None
) -> AsyncGenerator[tuple[Thread, Run]]:
    """Each run of a thread once it has started, in the order of execution.

    That is not the order of arrival: a resume goes ahead of the queue, and a run that is cancelled
    while queued never starts. The first is the run that had the given turn, or with None the
    latest. The thread need not exist yet. This ends when it is deleted, or the server stops.
    """
    board, read = parts.board, parts.storage.database.read
    look = partial(get_thread, owner=caller.identity, thread_id=thread_id)
    with board.watch(address_of(caller.identity, thread_id)) as watch:
        thread = await read(look)
        key, position = thread and thread.key, 0
        if thread:
            position = min(thread.turn, _LAST_TURN if turn is None else turn)
            if run := await read(partial(pages.run_started_by, thread=thread, turn=position)):
                yield thread, run
        while not board.closed:
            thread = await read(look)
            if key is not None and (thread is None or thread.key != key):
                return
            if thread and thread.turn > position:
                key = thread.key
                run = await read(partial(pages.run_started_after, thread=thread, turn=position))
                position = run.first_turn or 0 if run else thread.turn
                if run:
                    yield thread, run
                    continue
            await watch.wait()
