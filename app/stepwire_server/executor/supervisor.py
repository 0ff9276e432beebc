"""Stops a running graph: gently, at once, or when its time is up."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Literal, TypeAlias

from stepwire import RunControl, RunResult

Reason: TypeAlias = Literal["shutdown", "cancelled", "timeout"]

_UNWIND_SECONDS = 2
_CANCELLATIONS = 2


class Supervisor:
    def __init__(self) -> None:
        self.control = RunControl()
        self.reason: Reason | None = None
        """Why the server is stopping the graph. A drain that someone asked for has none."""
        self._halted = asyncio.Event()

    def suspend(self) -> None:
        if not self.control.drain_requested:
            self.reason = "shutdown"
            self.control.request_drain("shutdown")

    def abort(self, reason: Reason = "cancelled") -> None:
        """Should a node swallow its cancellation, the drain stops the graph after it."""
        if self.reason in (None, "shutdown"):
            self.reason = reason
            self.control.request_drain(reason)
            self._halted.set()

    async def run(
        self, graph: Callable[[], Awaitable[RunResult]], timeout: float | None
    ) -> RunResult | BaseException:
        """What the graph returned or raised.

        One that won't stop when it is aborted is left behind. It can store nothing more.
        """
        outcome: RunResult | BaseException = asyncio.CancelledError()

        async def run() -> None:
            nonlocal outcome
            try:
                outcome = await graph()
            except BaseException as error:  # A node's sys.exit() ends its run, not the server.
                outcome = error
            self._halted.set()

        loop = asyncio.get_running_loop()
        timer = loop.call_later(timeout, self.abort, "timeout") if timeout else None
        task = loop.create_task(run())
        try:
            await self._halted.wait()
        finally:
            if timer:
                timer.cancel()
            for _ in range(_CANCELLATIONS):
                if task.cancel():
                    await asyncio.wait([task], timeout=_UNWIND_SECONDS)
        return outcome
