"""Makes requests and follows streams, and tries again wherever that is safe.

A request is sent again if it is *repeatable* (doing it twice is the same as doing it once), or if
it is sure to have had no effect: it was never sent, or the answer was a 429.
"""

from __future__ import annotations

import json
import random
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from time import monotonic, time
from typing import Any, TypeVar

import httpx

from stepwire_client.errors import ClientError, refusal, unexpected, unreachable
from stepwire_client.models import Event
from stepwire_client.sse import EventParser
from stepwire_client.wire import Wire

T = TypeVar("T")

_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_PASSING_STATUSES = (502, 503, 504)
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 2
_FIRST_CONTACT_SECONDS = 5
"""If nothing has ever answered at a URL, it is more likely wrong than restarting."""
_MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError)


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    query: Mapping[str, Any] = field(default_factory=dict)
    """Items that are None are left out."""
    body: Mapping[str, Any] | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    repeatable: bool = True


class Backoff:
    """Spaces out the tries during one spell of trouble, and gives up when it lasts too long."""

    def __init__(self, wire: Wire, seconds: float) -> None:
        self._wire = wire
        self._seconds = seconds
        self.reset()

    def reset(self) -> None:
        self._since: float | None = None
        self._pause = _FIRST_PAUSE_SECONDS

    async def wait(self, failure: ClientError, *, at_least: float = 0, brief: bool = False) -> None:
        """Return when it is time for the next try, or raise the failure."""
        self._since = self._since or monotonic()
        allowed = min(self._seconds, _FIRST_CONTACT_SECONDS) if brief else self._seconds
        left = self._since + allowed - monotonic()
        if left <= at_least:
            raise failure
        await self._wire.sleep(min(at_least + self._pause * random.uniform(0.5, 1), left))
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)


class Session:
    def __init__(self, wire: Wire, retry_seconds: float) -> None:
        self.wire = wire
        self._retry_seconds = retry_seconds
        self._has_connected = False

    async def ask(self, call: Call, read: Callable[[Any], T]) -> T:
        """Make the call, and read the JSON of its answer."""
        response, body = await self._send(call, Backoff(self.wire, self._retry_seconds))
        try:
            return read(None if response.status_code == 204 else json.loads(body))
        except _MISSHAPEN as error:
            raise unexpected(response, body) from error

    async def follow(
        self, path: str, query: Mapping[str, Any], after: int
    ) -> AsyncGenerator[Event]:
        """Each event once and in order, up to `end`, over as many connections as it takes."""
        backoff = Backoff(self.wire, self._retry_seconds)
        while True:
            headers = {"last-event-id": str(after)}
            response, body = await self._send(Call("GET", path, query, headers=headers), backoff)
            if response.status_code == 204:
                return
            if not _is_stream(response):
                raise unexpected(response, body)
            read, parser, ended = self.wire.reader(response), EventParser(), False
            cause: Exception = EOFError("The stream closed before the run ended")
            try:
                # Reading on past `end`, to the end of the body, keeps the connection for reuse.
                while (chunk := await read()) is not None:
                    backoff.reset()
                    for event in parser.feed(chunk):
                        after, ended = event.id, event.mode == "end"
                        yield event
            except httpx.RequestError as error:
                cause = error
            except _MISSHAPEN as error:
                raise unexpected(response, chunk or b"") from error
            finally:
                await self.wire.release(response)
            if ended:
                return
            if isinstance(cause, httpx.ReadTimeout):
                backoff.reset()  # The server did answer. Its heartbeats may only be far apart.
            await backoff.wait(unreachable(response.url, cause))

    async def _send(self, call: Call, backoff: Backoff) -> tuple[httpx.Response, bytes]:
        """A successful answer with its body, except that a stream is left open and unread."""
        request = self._request(call)
        while True:
            try:
                response = await self.wire.send(request)
                self._has_connected = True
                body = b"" if _is_stream(response) else await self._read(response)
            except httpx.RequestError as error:
                failure = unreachable(request.url, error)
                never_sent = isinstance(error, _NEVER_SENT)
                if not (call.repeatable or never_sent):
                    raise failure from error
                self._has_connected |= not never_sent
                await backoff.wait(failure, brief=not self._has_connected)
                continue
            if response.is_success:
                return response, body
            failure, status = refusal(response, body), response.status_code
            if not (status == 429 or (call.repeatable and status in _PASSING_STATUSES)):
                raise failure
            await backoff.wait(failure, at_least=_retry_after(response))

    async def _read(self, response: httpx.Response) -> bytes:
        read, chunks = self.wire.reader(response), []
        try:
            while (chunk := await read()) is not None:
                chunks.append(chunk)
        finally:
            await self.wire.release(response)
        return b"".join(chunks)

    def _request(self, call: Call) -> httpx.Request:
        http = self.wire.http
        query = {name: value for name, value in call.query.items() if value is not None}
        timeout = httpx.Timeout(http.timeout)
        timeout.read = timeout.read and timeout.read + query.get("wait", 0)
        return http.build_request(
            call.method,
            call.path,
            params=query,
            content=None if call.body is None else to_json(call.body),
            headers={"content-type": "application/json", **call.headers},
            timeout=timeout,
        )


def to_json(value: Any) -> bytes:
    try:
        return json.dumps(
            value, default=_plain, ensure_ascii=False, allow_nan=False, separators=(",", ":")
        ).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise ClientError("invalid_request", f"The request is not JSON: {error}.") from error


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # A pydantic model, such as a LangChain message.
        return value.model_dump(mode="json")
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}")


def _is_stream(response: httpx.Response) -> bool:
    kind: str = response.headers.get("content-type", "")
    return response.status_code == 200 and kind.startswith("text/event-stream")


def _retry_after(response: httpx.Response) -> float:
    """In seconds. The header is a number of them, or a date."""
    value = response.headers.get("retry-after", "")
    with suppress(ValueError):
        seconds = (
            int(value) if value.isdigit() else parsedate_to_datetime(value).timestamp() - time()
        )
        return max(seconds, 0)
    return 0
