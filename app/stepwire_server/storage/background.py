"""The database, for code that may be on any thread or event loop, and may block while it waits.

Nodes read checkpoints and use the store. If they went through the service's own event loop, an
async node that made a blocking call would wait for the very loop that it holds up.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextvars import Context
from threading import Thread
from typing import Any, TypeVar

from stepwire_server.storage.database import Database

T = TypeVar("T")


class BackgroundDatabase:
    def __init__(self, url: str, direct_url: str | None = None) -> None:
        self.database = Database.open(url, direct_url=direct_url, on_own_thread=True)
        self._loop = asyncio.new_event_loop()
        self._thread = Thread(target=self._loop.run_forever, name="stepwire-database", daemon=True)
        self._thread.start()

    def submit(self, work: Callable[[Database], Coroutine[Any, Any, T]]) -> Future[T]:
        return Context().run(asyncio.run_coroutine_threadsafe, work(self.database), self._loop)

    def call(self, function: Callable[[T], object], argument: T) -> None:
        """Soon, on its loop."""
        self._loop.call_soon_threadsafe(function, argument, context=Context())

    def close(self) -> None:
        self.submit(_shut_down).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def _shut_down(database: Database) -> None:
    unfinished = asyncio.all_tasks() - {asyncio.current_task()}
    for task in unfinished:
        task.cancel()
    await asyncio.gather(*unfinished, return_exceptions=True)
    await database.close()
