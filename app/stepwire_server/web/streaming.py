"""Sends frames as Server-Sent Events."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from typing import Any

from fastapi import Request, Response
from sse_starlette import EventSourceResponse
from starlette.types import Message, Receive, Scope, Send

from stepwire_server.errors import RequestError
from stepwire_server.events.sharing import Chunk
from stepwire_server.web.reading import service_of
from stepwire_server.web.rendering import send_chunk


class Stream(EventSourceResponse):
    """Sends chunks, with a `heartbeat` between them now and then.

    If the chunks can't go on, the stream closes, and the client learns why when it reconnects. If
    it closes before its first chunk, as when a host's server shuts down, it sends `otherwise`.
    """

    def __init__(
        self,
        request: Request,
        chunks: AsyncGenerator[Chunk],
        headers: Mapping[str, str] | None = None,
        *,
        heartbeat: bytes = b": heartbeat\n\n",
        otherwise: bytes = b"",
        **options: Any,
    ) -> None:
        message: Any = heartbeat  # The library takes bytes too.
        super().__init__(
            self._whole_chunks(chunks),
            headers=headers,
            ping=service_of(request).settings.heartbeat_seconds,
            ping_message_factory=lambda: message,
            **options,
        )
        self._last_body = otherwise
        self._turn = asyncio.Lock()
        self._is_within_chunk = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        await super().__call__(scope, receive, self._send_between_chunks)

    async def _whole_chunks(self, chunks: AsyncGenerator[Chunk]) -> AsyncGenerator[bytes]:
        """A chunk in pieces is sent from here, since the library would put heartbeats inside it."""
        with suppress(RequestError):
            async with aclosing(chunks):
                async for chunk in chunks:
                    self._last_body = b""
                    if isinstance(chunk, list):
                        await self._send_pieces(chunk)
                    elif chunk:
                        yield chunk

    async def _send_pieces(self, chunk: Chunk) -> None:
        async with self._turn:
            self._is_within_chunk = True
            await send_chunk(self._send, chunk)
            self._is_within_chunk = False

    async def _send_between_chunks(self, message: Message) -> None:
        if message.get("more_body") is False:
            message = {**message, "body": self._last_body}
        async with self._turn:
            if not self._is_within_chunk:  # A stream that was cut off there must not look whole.
                await self._send(message)


def reconnect_later() -> Response:
    """An `EventSource` gives up for good at any status but 200, and retries a stream that ends."""
    return Response(headers={"cache-control": "no-store"}, media_type="text/event-stream")
