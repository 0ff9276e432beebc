"""Reads a thread's history page by page, in bounded memory and a bounded share of the time."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from dataclasses import replace
from time import monotonic
from typing import Any, TypeAlias

from stepwire_server.errors import TooLarge
from stepwire_server.executor.calls import ReadHistory, StateView
from stepwire_server.json_text import loads

ReadPage: TypeAlias = Callable[[ReadHistory], Awaitable[list[StateView]]]

_FIRST_STATES, _MOST_STATES, _GROWTH = 4, 64, 4
_PAGE_BYTES = 16 * 2**20
_SMALL_PAGE_BYTES = 2**20
_UNHURRIED_BYTES = 32 * 2**20
_REST_PER_SECOND_SPENT = 3
"""Past so many bytes a reader rests between pages, since every run waits while one is made."""


async def read_history(
    read: ReadPage, request: ReadHistory, metadata: Mapping[str, Any] | None
) -> AsyncGenerator[StateView]:
    """Nothing says beforehand how large the states are, so pages grow until one is refused.

    The metadata is matched here, because the engine's own search holds hundreds of states.
    """
    limit, before, size, total_bytes = request.limit, request.before, _FIRST_STATES, 0
    while limit:
        wanted, began = size if metadata else min(limit, size), monotonic()
        try:
            states = await read(_page(request, wanted, before))
        except TooLarge:
            size = max(wanted // _GROWTH, 1)
            continue
        seconds, is_last = monotonic() - began, len(states) < wanted
        before = None if is_last else states[-1].checkpoint["checkpoint_id"]
        page_bytes = sum(len(state.values) for state in states)
        if page_bytes < _SMALL_PAGE_BYTES:
            size = min(size * _GROWTH, _MOST_STATES)
        states = [state for state in states if has_metadata(state, metadata)][:limit]
        limit = 0 if is_last else limit - len(states)
        while states:  # A client that stalls keeps none that it has had.
            yield states.pop(0)
        total_bytes += page_bytes
        if limit and total_bytes > _UNHURRIED_BYTES:
            await asyncio.sleep(seconds * _REST_PER_SECOND_SPENT)


def has_metadata(state: StateView, wanted: Mapping[str, Any] | None) -> bool:
    if not wanted:
        return True
    metadata = loads(state.metadata) or {}
    return all(metadata.get(key) == value for key, value in wanted.items())


def _page(request: ReadHistory, size: int, before: str | None) -> ReadHistory:
    """A page of one state is never refused."""
    thread = request.thread._replace(newest=None, max_bytes=_PAGE_BYTES if size > 1 else None)
    return replace(request, thread=thread, limit=size, before=before)
