"""The server's connection to one executor, and the attempts that it has there."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from stepwire_server.executor.calls import Request
from stepwire_server.executor.channel import Channel
from stepwire_server.executor.protocol import Assignment, Ended, Heartbeat, Message, Report, Unfit
from stepwire_server.pool.handle import Handle

T = TypeVar("T")


class Backend(Protocol):
    """The storage behind the executors."""

    @property
    def is_available(self) -> bool: ...

    async def answer(self, request: Request[Any]) -> Any: ...


class Connection:
    """`on_unfit` is told why the executor should be replaced, and whether it still responds."""

    def __init__(self, backend: Backend, on_unfit: Callable[[str, bool], None]) -> None:
        self.channel = Channel(self._on_message, backend.answer)
        self.handles: dict[int, Handle] = {}
        self.has_worked = False
        self.silent_seconds = 0.0
        """Since its last heartbeat. Whoever watches it counts this up."""
        self._on_unfit = on_unfit
        self._calls = 0
        self._idle = asyncio.Event()
        self._idle.set()

    async def until_idle(self) -> None:
        await self._idle.wait()

    def execute(self, handle: Handle, assignment: Assignment) -> None:
        self.handles[handle.key] = handle
        self.has_worked = True
        self._idle.clear()
        handle.begin(self, assignment)

    def send(self, message: Message) -> None:
        self.channel.send(message)
        if len(self.handles) == 1:  # No other run's message could share the frame.
            self.channel.flush()

    async def call(self, request: Request[T]) -> T:
        self._calls += 1
        self._idle.clear()
        try:
            return await self.channel.call(request)
        finally:
            self._calls -= 1
            self._note_if_idle()

    def release(self, handle: Handle) -> None:
        del self.handles[handle.key]
        self._note_if_idle()

    def abort_was_ignored(self) -> None:
        self._on_unfit("it does not answer a cancel", False)

    def _note_if_idle(self) -> None:
        if not self.handles and not self._calls:
            self._idle.set()

    def _on_message(self, message: Message) -> None:
        match message:
            case Report() if handle := self.handles.get(message.key):
                handle.report(message)
            case Ended() if handle := self.handles.get(message.key):
                handle.end(message)
            case Heartbeat():
                self.silent_seconds = 0
            case Unfit():
                self._on_unfit(message.cause, True)
