"""All of the client's waiting, and so all that differs between blocking and async use."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeAlias

import httpx

Reader: TypeAlias = Callable[[], Awaitable[bytes | None]]
"""Gives a body's next chunk, or None at its end."""


class Wire(Protocol):
    def __init__(self, **httpx_options: Any) -> None: ...

    @property
    def http(self) -> httpx.Client | httpx.AsyncClient: ...

    async def send(self, request: httpx.Request) -> httpx.Response:
        """Return once the headers are in. The caller reads the body and releases the response."""

    def reader(self, response: httpx.Response) -> Reader: ...

    async def release(self, response: httpx.Response) -> None: ...

    async def sleep(self, seconds: float) -> None: ...

    async def close(self) -> None: ...


class AsyncWire:
    def __init__(self, **httpx_options: Any) -> None:
        self.http = httpx.AsyncClient(**httpx_options)

    async def send(self, request: httpx.Request) -> httpx.Response:
        return await self.http.send(request, stream=True)

    def reader(self, response: httpx.Response) -> Reader:
        chunks = response.aiter_bytes()
        return lambda: anext(chunks, None)

    async def release(self, response: httpx.Response) -> None:
        await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        await self.http.aclose()


class BlockingWire:
    """Its coroutines block and never suspend, so code that awaits them needs no event loop."""

    def __init__(self, **httpx_options: Any) -> None:
        self.http = httpx.Client(**httpx_options)

    async def send(self, request: httpx.Request) -> httpx.Response:
        return self.http.send(request, stream=True)

    def reader(self, response: httpx.Response) -> Reader:
        chunks = response.iter_bytes()

        async def read() -> bytes | None:
            return next(chunks, None)

        return read

    async def release(self, response: httpx.Response) -> None:
        response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        self.http.close()
