"""The service inside a host's process, whose event loop runs the graphs.

A node may block that loop, even while it waits for the database. So the service gets a thread and
a loop of its own, and each request crosses over to it. Everything else is then as it is with
executor processes, with the host's loop in the place of one.
"""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine, Mapping
from typing import Any, Self

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stepwire_server.loops import LoopThread, run_on
from stepwire_server.pool.inline import InlineExecutor
from stepwire_server.service import Service
from stepwire_server.settings import Settings
from stepwire_server.telemetry.metrics import Metrics


class EmbeddedService:
    """Serves the given graphs, by name, or else those of the settings' config file.

    Use it in an `async with` block, on the event loop on which async nodes are to run.
    """

    def __init__(self, settings: Settings, graphs: Mapping[str, Any] | None) -> None:
        self._executor = InlineExecutor(settings, graphs)
        self.service = Service(settings, self._executor, Metrics())
        self._thread: LoopThread | None = None

    async def __aenter__(self) -> Self:
        self._executor.host_loop = asyncio.get_running_loop()
        self._thread = LoopThread("stepwire-service")
        try:
            await self._run(self.service.__aenter__())
        except BaseException:
            await self._end_thread()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._run(self.service.__aexit__())
        finally:
            await self._end_thread()

    async def drain(self) -> None:
        await self._run(self.service.drain())

    def middleware(self, app: ASGIApp) -> ASGIApp:
        """Handles each request on the service's loop, and its socket on the caller's."""

        async def cross_over(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] == "lifespan" or self._thread is None:
                return await app(scope, receive, send)
            here = asyncio.get_running_loop()

            async def handle() -> None:
                await app(
                    scope,
                    lambda: run_on(here, _await(receive)),
                    lambda message: run_on(here, _await(send, message)),
                )

            return await self._run(handle())

        return cross_over

    async def _run(self, work: Coroutine[Any, Any, object]) -> None:
        assert self._thread, "The service has not been entered."
        await run_on(self._thread.loop, work)

    async def _end_thread(self) -> None:
        thread, self._thread = self._thread, None
        if thread:
            await asyncio.to_thread(thread.close)


async def _await(function: Any, *arguments: Message) -> Any:
    """An ASGI callable may begin its work when it is called, so that too is left to its loop."""
    return await function(*arguments)
