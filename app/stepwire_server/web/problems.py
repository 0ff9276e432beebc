"""Turns every kind of failure into an HTTP answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import Any, TypeAlias

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from stepwire_server import errors
from stepwire_server.errors import RequestError
from stepwire_server.json_text import dumps

PROBLEM_JSON = "application/problem+json"

Renderer: TypeAlias = Callable[[int, str, str, Mapping[str, str]], Response]
"""Makes an answer from a status, a code, a detail and headers."""

_STATUSES: Mapping[type[RequestError], int] = {
    errors.Malformed: 400,
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.TimedOut: 408,
    errors.Conflict: 409,
    errors.Gone: 410,
    errors.TooLarge: 413,
    errors.WrongMediaType: 415,
    errors.Invalid: 422,
    errors.EmbeddingFailed: 424,
    errors.Overloaded: 429,
    errors.Unsupported: 501,
    errors.NoExecutor: 503,
    errors.Unavailable: 503,
}
_HEADERS: Mapping[int, Mapping[str, str]] = {
    401: {"www-authenticate": "Bearer"},
    408: {"connection": "close"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}
_LONGEST_DETAIL = 2000
_MOST_COMPLAINTS = 5


def problem(status: int, code: str, detail: str, headers: Mapping[str, str]) -> Response:
    body = {"title": HTTPStatus(status).phrase, "status": status, "code": code, "detail": detail}
    return Response(dumps(body), status, headers, PROBLEM_JSON)


def bare_detail(status: int, code: str, detail: str, headers: Mapping[str, str]) -> Response:
    """The form that LangGraph's clients read."""
    return Response(dumps({"detail": detail, "code": code}), status, headers, "application/json")


def refuse(refusal: RequestError, render: Renderer = problem) -> Response:
    status = next(_STATUSES[kind] for kind in type(refusal).__mro__ if kind in _STATUSES)
    return render(status, refusal.code, refusal.detail[:_LONGEST_DETAIL], _HEADERS.get(status, {}))


def handle_errors(app: FastAPI, render: Renderer = problem) -> None:
    @app.exception_handler(RequestError)
    async def refused(_: Request, refusal: RequestError) -> Response:
        return refuse(refusal, render)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        detail = " ".join(map(_complaint, error.errors()[:_MOST_COMPLAINTS]))
        return refuse(errors.Invalid("invalid_request", detail), render)

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        code = HTTPStatus(error.status_code).name.lower()
        detail = f"{error.detail}: {request.method} {request.url.path[:200]}"
        return render(error.status_code, code, detail, error.headers or {})

    @app.exception_handler(Exception)
    async def crashed(_: Request, __: Exception) -> Response:
        return render(500, "internal_error", "The server failed. Its log has the cause.", {})


def _complaint(problem: Mapping[str, Any]) -> str:
    source, *path = problem["loc"]
    # Pydantic puts the name of a union's member in the path, as in `list[str]`.
    field = ".".join(str(part) for part in path if "[" not in str(part)) or source
    unknown = problem["type"] == "extra_forbidden"
    return f"{field}: {'There is no such field' if unknown else problem['msg']}."
