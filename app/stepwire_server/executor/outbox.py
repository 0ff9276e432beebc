"""Sends what an executor's runs have reported, many reports at a time."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from threading import Lock, get_ident
from time import monotonic
from typing import TypeAlias

from stepwire_server.executor.link import Link
from stepwire_server.executor.protocol import Message

_QUIET_SECONDS = 0.005

Source: TypeAlias = Callable[[], Iterable[Message]]
"""Gives the messages that are ready, each only once."""


class Outbox:
    """Make it on the loop that runs graphs, and use it from any thread.

    What is posted on that loop goes at the end of the loop's turn. So a run's last step and its end
    arrive together, and share a commit. What is posted on another thread goes from the link's.
    """

    def __init__(self, link: Link) -> None:
        self._link = link
        self._loop, self._loop_thread = asyncio.get_running_loop(), get_ident()
        self._due: deque[Source] = deque()
        self._loop_will_flush = False
        self._flushed_at = 0.0
        self._in_order = Lock()

    @property
    def is_on_loop(self) -> bool:
        return get_ident() == self._loop_thread

    @property
    def is_quiet(self) -> bool:
        """Whether so little is being sent that nothing is gained by waiting for more."""
        return monotonic() - self._flushed_at > _QUIET_SECONDS

    def post(self, source: Source) -> None:
        self._due.append(source)
        if not self.is_on_loop:
            self._link.call_soon(self.flush)
        elif not self._loop_will_flush:
            self._loop_will_flush = True
            self._loop.call_soon(self._end_turn)

    def flush(self) -> None:
        """Send all that is posted now. Whoever is about to block for an answer must call this."""
        with self._in_order:
            self._flushed_at = monotonic()
            sources = [self._due.popleft() for _ in range(len(self._due))]
            self._link.channel.send_now([message for source in sources for message in source()])

    def _end_turn(self) -> None:
        self._loop_will_flush = False
        self.flush()
