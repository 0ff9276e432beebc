"""Reads a request: its caller, and its JSON body within the limits."""

from __future__ import annotations

import json
from collections.abc import Callable, Coroutine
from hashlib import blake2b
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute

from stepwire_server.errors import Invalid, WrongMediaType
from stepwire_server.json_text import parse
from stepwire_server.model import Caller
from stepwire_server.runs.requests import Idempotency
from stepwire_server.service import Service
from stepwire_server.telemetry.tracing import current_traceparent
from stepwire_server.web.uploads import Uploads

CALLER = "stepwire.caller"
"""The key of the ASGI scope under which the access check leaves the `Caller`."""

_ANYONE = Caller()
_LONGEST_KEY = 255


def service_of(request: Request) -> Service:
    service: Service = request.app.state.backend
    return service


def caller_of(request: Request) -> Caller:
    caller: Caller = request.scope.get(CALLER, _ANYONE)
    return caller


async def idempotency_of(request: Request, thread_id: str = "") -> Idempotency | None:
    """The request's key, with a digest that ignores how its JSON is laid out."""
    key = request.headers.get("idempotency-key")
    if key is None:
        return None
    if not 0 < len(key) <= _LONGEST_KEY or not key.isprintable():
        raise Invalid(
            "invalid_request", f"Idempotency-Key: Use 1 to {_LONGEST_KEY} printable characters."
        )
    text = json.dumps([thread_id, await request.json()], sort_keys=True)
    return Idempotency(key, blake2b(text.encode(), digest_size=16).digest())


def traceparent_of(request: Request) -> str | None:
    return current_traceparent(request.headers.get("traceparent"))


class JsonRoute(APIRoute):
    """A route whose body is read under the service's limits, and by its own parser."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if self.body_field is None:
            return handle

        async def read_and_handle(request: Request) -> Response:
            return await handle(await _JsonRequest(request.scope, request.receive).read())

        return read_and_handle


class _JsonRequest(Request):
    _text = b""
    _value: Any = None

    async def read(self) -> Request:
        settings = service_of(self).settings
        uploads: Uploads = self.app.state.uploads
        declared_size = int(self.headers.get("content-length", 0))
        text = await uploads.read(self.receive, caller_of(self).identity, declared_size)
        if text:
            if (
                self.headers.get("content-type", "").partition(";")[0].strip().lower()
                != "application/json"
            ):
                raise WrongMediaType(
                    "not_json", "Send the body as JSON, with 'content-type: application/json'."
                )
            self._value = parse(text, settings.max_json_depth)
            self._text = text[:1]  # FastAPI only asks whether there is a body.
        return self

    async def body(self) -> bytes:
        return self._text

    async def json(self) -> Any:
        return self._value
