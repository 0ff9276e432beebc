"""Sends frames as Server-Sent Events."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from typing import Any, TypeVar

from fastapi import Request
from sse_starlette import EventSourceResponse, ServerSentEvent

from stepwire_server.errors import RequestError
from stepwire_server.web.reading import service_of

T = TypeVar("T")

_HEARTBEAT = ServerSentEvent(comment="heartbeat", sep="\n")


def event_stream(
    request: Request,
    batches: AsyncGenerator[T],
    render: Callable[[T], bytes],
    headers: Mapping[str, str] | None = None,
    **options: Any,
) -> EventSourceResponse:
    """One send for each batch. If the batches can't go on, the stream closes, and the client
    learns why when it reconnects."""

    async def chunks() -> AsyncGenerator[bytes]:
        with suppress(RequestError):
            async with aclosing(batches):
                async for batch in batches:
                    if chunk := render(batch):
                        yield chunk

    return EventSourceResponse(
        chunks(),
        headers=headers,
        sep="\n",
        ping=service_of(request).settings.heartbeat_seconds,
        ping_message_factory=lambda: _HEARTBEAT,
        **options,
    )
