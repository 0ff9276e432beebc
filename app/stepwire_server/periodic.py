"""Work that is done again and again, through outages, for as long as the process lives."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn

from stepwire_server.storage.database import retry_while_unavailable

log = logging.getLogger(__name__)

_SECONDS_AFTER_FAILURE = 5


class PeriodicTask:
    """Done at once, whenever it is triggered, and otherwise every so many seconds, if given."""

    def __init__(self, work: Callable[[], Awaitable[object]], seconds: float | None = None) -> None:
        self._work = work
        self._seconds = seconds
        self._triggered = asyncio.Event()
        self._working = asyncio.Lock()

    def trigger(self) -> None:
        self._triggered.set()

    async def run(self) -> NoReturn:
        while True:
            self._triggered.clear()
            seconds = self._seconds
            try:
                async with self._working:
                    await retry_while_unavailable(self._work)
            except Exception:
                log.exception("Upkeep failed, and will be tried again.")
                seconds = seconds or _SECONDS_AFTER_FAILURE
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._triggered.wait()

    async def idle(self, seconds: float) -> None:
        """Wait until it is not being done, or the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._working:
                pass
