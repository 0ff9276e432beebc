"""Where the events of a streamed run wait for its reader."""

from __future__ import annotations

import asyncio
import weakref
from collections import deque
from collections.abc import Callable
from threading import get_ident
from typing import Any, TypeVar

from stepwire.errors import ThreadBusyError
from stepwire.pregel.listeners import EventFormatter, Listener, Namespace
from stepwire.scheduling import Signal

Stream = TypeVar("Stream")

_LIVE_MODES = frozenset({"custom", "messages", "tools"})


class StreamQueue:
    """Keeps a listener's events, each as `formatter` makes it, or else as its bare payload."""

    def __init__(self, listener: Listener, formatter: EventFormatter | None) -> None:
        self.events: deque[Any] = deque()
        self.listener = Listener(listener.modes, listener.subgraphs, self._put)
        self.is_live = listener.subgraphs or not _LIVE_MODES.isdisjoint(listener.modes)
        """Whether events may come while a task is running."""
        self.wakeup: Signal | None = None
        """What the driver waits for, if it has come to wait."""
        self._stream: Callable[[], object] = lambda: self
        """A weak reference to what the reader holds."""
        self._formatter = formatter
        self._reader: object = None
        self._lost_thread: str | None = None

    def read_by(self, stream: Stream) -> Stream:
        self._stream = weakref.ref(stream)
        return stream

    def lend(self) -> deque[Any]:
        """The events, which the current thread or asyncio task reads until `take_back`."""
        self._reader = _current_reader()
        return self.events

    def take_back(self) -> None:
        self._reader = None
        if self._lost_thread is not None:
            raise ThreadBusyError(
                f"Another run took thread {self._lost_thread!r} while this stream was left unread."
            )

    def is_abandoned(self) -> bool:
        """A stream is abandoned if it was dropped, or if its own reader starts another run."""
        return self._stream() is None or self._reader == _current_reader()

    def supersede(self, thread_id: str) -> None:
        self._lost_thread = thread_id
        self.events.clear()

    def _put(self, ns: Namespace, mode: str, payload: Any) -> None:
        formatter, wakeup = self._formatter, self.wakeup
        self.events.append(payload if formatter is None else formatter(ns, mode, payload))
        if wakeup is not None and not wakeup.is_set:
            wakeup.set()


def _current_reader() -> object:
    loop = asyncio._get_running_loop()
    return (loop and asyncio.current_task(loop)) or get_ident()
