"""The one exception that the client raises."""

from __future__ import annotations

import json
from contextlib import suppress

import httpx

_LONGEST_QUOTE = 200


class ClientError(Exception):
    """A call failed. `code` is stable, and `detail` names the cause and the fix.

    `status` is the HTTP status, or None if the server gave no answer.
    """

    def __init__(self, code: str, detail: str, status: int | None = None) -> None:
        super().__init__(code, detail, status)
        self.code = code
        self.detail = detail
        self.status = status

    def __str__(self) -> str:
        return f"{self.detail} ({self.code})"


def refusal(response: httpx.Response, body: bytes) -> ClientError:
    """The server's own problem, or else whatever a proxy or another program said."""
    with suppress(ValueError):
        match json.loads(body):
            case {"code": str(code), "detail": str(detail)}:
                return ClientError(code, detail, response.status_code)
    return unexpected(response, body)


def unexpected(response: httpx.Response, body: bytes) -> ClientError:
    quote = body[:_LONGEST_QUOTE].decode(errors="replace")
    return ClientError(
        "unexpected_answer",
        f"{public(response.url)} answered {response.status_code} {quote!r}, which is not what "
        "Stepwire says. Check the URL.",
        response.status_code,
    )


def unreachable(url: httpx.URL, error: Exception) -> ClientError:
    cause = str(error).rstrip(".") or type(error).__name__
    failure = ClientError("unreachable", f"No answer from {public(url)}: {cause}.")
    failure.__cause__ = error
    return failure


def public(url: httpx.URL) -> str:
    """The URL without its password and its query."""
    return str(url.copy_with(userinfo=b"", query=None))
