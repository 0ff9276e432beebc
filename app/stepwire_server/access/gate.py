"""Stands in front of every route, and leaves the `Caller` in the scope of a request it lets in."""

from __future__ import annotations

from fastapi import FastAPI, Response
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from stepwire_server.access.policy import Policy
from stepwire_server.errors import RequestError
from stepwire_server.web.problems import bare_detail, problem, refuse
from stepwire_server.web.reading import CALLER

_EXPOSED_HEADERS = (
    "content-location",
    "location",
    "retry-after",
    "x-pagination-next",
    "x-pagination-total",
)


def guard(app: FastAPI, policy: Policy) -> None:
    app.add_middleware(Gate, policy)
    if policy.origin_policy.origins:
        # Outside the gate: a preflight has no credentials, and a page must be able to read a 401.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=policy.origin_policy.origins,
            allow_methods=["*"],
            allow_headers=["*"],
            allow_private_network=True,
            expose_headers=_EXPOSED_HEADERS,
        )


class Gate:
    def __init__(self, app: ASGIApp, policy: Policy) -> None:
        self._app = app
        self._policy = policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan":
            path = scope["path"].removeprefix(scope.get("root_path", ""))
            try:
                scope[CALLER] = await self._policy.admit(HTTPConnection(scope), path)
            except RequestError as refusal:
                app = _answer(refusal, path) if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send)


def _answer(refusal: RequestError, path: str) -> Response:
    """In the form of the API that was called."""
    return refuse(refusal, bare_detail if path.startswith("/langgraph/") else problem)
