"""Notices when the event loop is held up: names the node, and frees threads that wait for it.

An async node may block on threads that wait for the loop to store something, as when it calls a
subgraph's `invoke`. Letting those threads go on turns a deadlock into a delay.
"""

from __future__ import annotations

import asyncio
import logging
import sys
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from threading import Event, Thread, get_ident

from stepwire.stacks import running_node

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 0.25
_PATIENCE_SECONDS = 0.5


class Watchdog:
    def __init__(self) -> None:
        self.stalled = False
        self._waits: set[Future[None]] = set()
        self._stopped, self._answered = Event(), Event()

    def start(self) -> None:
        watched = asyncio.get_running_loop(), get_ident()
        self._thread = Thread(
            target=self._watch, args=watched, name="stepwire-watchdog", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._answered.set()
        self._thread.join()

    def unless_stalled(self, future: Future[None]) -> Future[None] | None:
        """A future that ends as the given one does, or as soon as the loop is found stalled."""
        if self.stalled:
            return None
        wait: Future[None] = Future()
        self._waits.add(wait)
        future.add_done_callback(lambda done: self._end(wait, done.exception()))
        return wait

    def _end(self, wait: Future[None], error: BaseException | None) -> None:
        self._waits.discard(wait)
        with suppress(InvalidStateError):
            wait.set_exception(error) if error else wait.set_result(None)

    def _watch(self, loop: asyncio.AbstractEventLoop, loop_thread: int) -> None:
        while not self._stopped.wait(_INTERVAL_SECONDS):
            self._answered.clear()
            loop.call_soon_threadsafe(self._answered.set)
            reported = False
            while not self._stopped.is_set() and not self._answered.wait(_PATIENCE_SECONDS):
                self.stalled = True
                for wait in self._waits.copy():
                    self._end(wait, None)
                reported = reported or _report(loop_thread)
            self.stalled = False


def _report(loop_thread: int) -> bool:
    frame = sys._current_frames()[loop_thread]
    if node := running_node(frame):
        log.warning(
            "Node %r is blocking the event loop, at %s:%s. Every other run waits for it: "
            "await instead, or make it a plain `def`, which gets a thread.",
            node,
            frame.f_code.co_filename,
            frame.f_lineno,
        )
    return node is not None
