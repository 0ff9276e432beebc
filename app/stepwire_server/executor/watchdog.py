"""Watches the loop that runs graphs: tells the server that it turns, and the log what blocks it."""

from __future__ import annotations

import asyncio
import logging
import sys
from threading import get_ident
from time import monotonic
from typing import NoReturn

from stepwire.stacks import longest_abandoned_call, running_node
from stepwire_server.executor.channel import Channel
from stepwire_server.executor.outbox import Outbox
from stepwire_server.executor.protocol import Heartbeat, Unfit
from stepwire_server.loops import run_on

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 0.25
_PATIENCE_SECONDS = 0.5


class Watchdog:
    """Make it on the loop to be watched, and `run` it on the channel's."""

    def __init__(self, channel: Channel, outbox: Outbox, timeout_seconds: float) -> None:
        self._outbox = outbox
        self._channel = channel
        self._timeout = timeout_seconds
        self._loop, self._loop_thread = asyncio.get_running_loop(), get_ident()
        self._left_running: dict[asyncio.Task[None], float] = {}

    def watch_cancelled(self, task: asyncio.Task[None]) -> None:
        """For a graph's task that has ignored its cancellation. Call it on that task's loop."""
        self._left_running[task] = monotonic()
        task.add_done_callback(self._left_running.pop)

    async def run(self) -> NoReturn:
        while True:
            await self._wait_for_a_turn()
            self._channel.send(Heartbeat())
            if self._longest_ignored_cancel() > self._timeout:
                cause = f"a node is still running {self._timeout:g} s after it was cancelled"
                self._channel.send(Unfit(cause))
            await asyncio.sleep(_INTERVAL_SECONDS)

    async def _wait_for_a_turn(self) -> None:
        turn = asyncio.ensure_future(run_on(self._loop, asyncio.sleep(0)))
        is_reported = False
        while not (await asyncio.wait([turn], timeout=_PATIENCE_SECONDS))[0]:
            self._outbox.flush()  # The loop would have, at the end of its turn.
            is_reported = is_reported or self._report_blocking_node()

    def _longest_ignored_cancel(self) -> float:
        since = min(self._left_running.copy().values(), default=monotonic())
        return max(monotonic() - since, longest_abandoned_call())

    def _report_blocking_node(self) -> bool:
        frame = sys._current_frames()[self._loop_thread]
        if node := running_node(frame):
            log.warning(
                "Node %r is blocking the event loop, at %s:%s. The executor's other runs wait for "
                "it: await instead, or make it a plain `def`, which gets a thread.",
                node,
                frame.f_code.co_filename,
                frame.f_lineno,
            )
        return node is not None
