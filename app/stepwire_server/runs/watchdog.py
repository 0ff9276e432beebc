"""Names, in the log, a node that blocks the event loop and with it every other run."""

from __future__ import annotations

import asyncio
import logging
import sys
from threading import Event, Thread, get_ident

from stepwire.stacks import running_node

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 0.25
_PATIENCE_SECONDS = 0.5


class Watchdog:
    def __init__(self) -> None:
        self._loop, self._loop_thread = asyncio.get_running_loop(), get_ident()
        self._stopped, self._answered = Event(), Event()
        self._thread = Thread(target=self._watch, name="stepwire-watchdog", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._answered.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._stopped.wait(_INTERVAL_SECONDS):
            self._answered.clear()
            self._loop.call_soon_threadsafe(self._answered.set)
            reported = False
            while not self._stopped.is_set() and not self._answered.wait(_PATIENCE_SECONDS):
                reported = reported or self._report()

    def _report(self) -> bool:
        frame = sys._current_frames()[self._loop_thread]
        if node := running_node(frame):
            log.warning(
                "Node %r is blocking the event loop, at %s:%s. Every other run waits for it: "
                "await instead, or make it a plain `def`, which gets a thread.",
                node,
                frame.f_code.co_filename,
                frame.f_lineno,
            )
        return node is not None
