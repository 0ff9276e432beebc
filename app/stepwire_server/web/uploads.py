"""Receives requests' bodies, in bounded time and memory."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.types import Message, Receive

from stepwire_server.errors import Malformed, Overloaded, TimedOut, TooLarge
from stepwire_server.settings import Settings

_SLOWEST_BYTES_PER_SECOND = 1024
_SMALL_BYTES = 64 * 1024
"""The web server holds this much of any body anyway."""
_BODIES_IN_MEMORY = 4


class Uploads:
    """Once unfinished bodies fill their room, only each owner's oldest is read on.

    So one of them can always finish, and no owner holds up another.
    """

    def __init__(self, settings: Settings) -> None:
        self._limit = settings.max_body_bytes
        self._timeout = settings.request_timeout_seconds
        self._room = _BODIES_IN_MEMORY * settings.max_body_bytes
        self._unfinished: dict[str, dict[int, bytearray]] = {}
        """By owner, oldest first."""
        self._one_ended = asyncio.Event()

    async def read(self, receive: Receive, owner: str, declared_size: int) -> bytes:
        self._check_size(declared_size)
        message = await self._next(receive, self._timeout)
        first: bytes = message.get("body", b"")
        self._check_size(len(first))
        return await self._read_on(receive, owner, first) if message.get("more_body") else first

    async def _read_on(self, receive: Receive, owner: str, first: bytes) -> bytes:
        """Waiting uses up the client's time, and each byte earns some back. A trickle runs out."""
        clock, seconds = asyncio.get_running_loop().time, self._timeout
        with self._new_body(owner) as body:
            self._append(body, first)
            while True:
                await self._wait_for_room(owner, body)
                began = clock()
                message = await self._next(receive, seconds)
                self._append(body, chunk := message.get("body", b""))
                if not message.get("more_body"):
                    return bytes(body)
                earned = len(chunk) / _SLOWEST_BYTES_PER_SECOND
                seconds = min(seconds - (clock() - began) + earned, self._timeout)

    @contextmanager
    def _new_body(self, owner: str) -> Iterator[bytearray]:
        body, its = bytearray(), self._unfinished.setdefault(owner, {})
        its[id(body)] = body
        try:
            yield body
        finally:
            self._room += len(body)
            body.clear()  # The traceback of a refusal would keep it.
            del its[id(body)]
            if not its:
                del self._unfinished[owner]
            self._one_ended.set()
            self._one_ended.clear()

    def _append(self, body: bytearray, chunk: bytes) -> None:
        self._check_size(len(body) + len(chunk))
        body.extend(chunk)
        self._room -= len(chunk)

    async def _wait_for_room(self, owner: str, body: bytearray) -> None:
        its = self._unfinished[owner]
        try:
            async with asyncio.timeout(self._timeout):
                while self._room < 0 and len(body) > _SMALL_BYTES and next(iter(its)) != id(body):
                    await self._one_ended.wait()
        except TimeoutError:
            raise Overloaded(
                "too_many_uploads", "Too many large bodies are being sent at once. Try again."
            ) from None

    async def _next(self, receive: Receive, seconds: float) -> Message:
        try:
            async with asyncio.timeout(seconds):
                message = await receive()
        except TimeoutError:
            raise TimedOut(
                "body_timeout",
                f"The body stopped for {self._timeout:g} s, or came at under "
                f"{_SLOWEST_BYTES_PER_SECOND} bytes a second.",
            ) from None
        if message["type"] == "http.disconnect":
            raise Malformed("incomplete_body", "The connection closed before the body ended.")
        return message

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise TooLarge(
                "body_too_large", f"The body is larger than the limit of {self._limit} bytes."
            )
