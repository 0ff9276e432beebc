"""An executor's link to its server, for code on any thread or event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from stepwire_server.executor.channel import BlockingChannel
from stepwire_server.loops import LoopThread

T = TypeVar("T")


class Link:
    """The channel lives on a thread of its own, and never on the loop that runs graphs.

    So a node may block that loop while it waits for the server, as with `store.put` or a subgraph's
    `invoke` in an async node, and the server's calls are answered while any node blocks.
    """

    def __init__(self, channel: BlockingChannel) -> None:
        self.channel = channel
        """Apart from `send_now`, it is for code that runs on the link's thread."""
        self._thread = LoopThread("stepwire-link")

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return self._thread.submit(work)

    def call_soon(self, callback: Callable[..., object], *args: Any) -> None:
        with suppress(RuntimeError):  # The executor has stopped, and a node runs on.
            self._thread.call_soon(callback, *args)

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.close)
