"""JSON answers. A large one is sent in pieces, as fast as its client takes them."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from typing import Any, TypeVar

from fastapi import Response
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from stepwire_server.errors import RequestError
from stepwire_server.events.sharing import LARGE_BYTES, Chunk, as_chunk
from stepwire_server.json_text import dumps

T = TypeVar("T")
log = logging.getLogger(__name__)

_JSON = "application/json"


def json_response(
    body: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return json_text_response(dumps(body), status, headers)


def json_text_response(
    text: bytes, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    kind = Response if len(text) < LARGE_BYTES else _LargeResponse
    return kind(text, status, headers, _JSON)


async def json_array_response(
    items: AsyncGenerator[T],
    render: Callable[[T], Any] = lambda item: item,
    headers: Mapping[str, str] | None = None,
    key: str | None = None,
) -> Response:
    """However many the items are, only a few are in memory at a time.

    With a `key`, the answer is an object that has the array under it.
    """
    array = _Array(items, lambda item: dumps(render(item)), key)
    first = await array.next_part()
    if array.is_complete:
        return json_text_response(first, 200, headers)
    return _ArrayResponse(as_chunk(first), array, headers)


async def send_chunk(send: Send, chunk: Chunk) -> None:
    for piece in [chunk] if isinstance(chunk, bytes) else chunk:
        await send({"type": "http.response.body", "body": bytes(piece), "more_body": True})
    await asyncio.sleep(0)  # Sending to a quick client never suspends, and others must have turns.


class _LargeResponse(Response):
    def __init__(
        self, text: bytes, status: int, headers: Mapping[str, str] | None, media_type: str
    ) -> None:
        super().__init__(text, status, headers, media_type)
        self.body, self._chunk = b"", as_chunk(text)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await _start(self, send)
        await send_chunk(send, self._chunk)
        await send({"type": "http.response.body"})


class _Array:
    def __init__(
        self, items: AsyncGenerator[Any], dump: Callable[[Any], bytes], key: str | None
    ) -> None:
        self._opening, self._closing = (b"{%b:[" % dumps(key), b"]}") if key else (b"[", b"]")
        self.items = items
        self.is_complete = False
        self._dump = dump
        self._is_empty = True

    async def next_part(self) -> bytes:
        texts: list[bytes] = []
        size = 0
        async for item in self.items:
            texts += self._opening if self._is_empty else b",", self._dump(item)
            self._is_empty = False
            if (size := size + len(texts[-1])) >= LARGE_BYTES:
                return b"".join(texts)
        self.is_complete = True
        return b"".join([*texts, self._opening if self._is_empty else b"", self._closing])


class _ArrayResponse(StreamingResponse):
    """If the items can't go on, the connection breaks, so nobody takes a part for the whole."""

    def __init__(self, first: Chunk, array: _Array, headers: Mapping[str, str] | None) -> None:
        super().__init__((), 200, headers, _JSON)
        self._chunk, self._array = first, array

    async def stream_response(self, send: Send) -> None:
        async with aclosing(self._array.items):
            await _start(self, send)
            await send_chunk(send, self._chunk)
            while not self._array.is_complete:
                try:
                    self._chunk = as_chunk(await self._array.next_part())
                except RequestError as refusal:
                    log.warning("A listing was cut off. %s", refusal.detail)
                    return
                await send_chunk(send, self._chunk)
        await send({"type": "http.response.body"})


async def _start(response: Response, send: Send) -> None:
    status, headers = response.status_code, response.raw_headers
    await send({"type": "http.response.start", "status": status, "headers": headers})
