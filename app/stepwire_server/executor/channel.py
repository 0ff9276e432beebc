"""One end of the socket between a server and an executor."""

from __future__ import annotations

import asyncio
import logging
import socket
import traceback
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from itertools import count
from threading import Lock
from typing import Any, TypeVar, cast

import msgpack

from stepwire import CodecError
from stepwire.codec import decode, encode
from stepwire_server import errors
from stepwire_server.executor.calls import Request
from stepwire_server.executor.protocol import MESSAGES, Answer, Call, Message
from stepwire_server.loops import BackgroundTasks

T = TypeVar("T")
log = logging.getLogger(__name__)

_TAGS = {kind: tag for tag, kind in enumerate(MESSAGES)}
_HEADER_BYTES = 8
_NEVER_SECONDS = 24 * 24 * 3600
"""About the longest timeout that a socket takes."""


class ChannelClosed(Exception):
    """The other end has gone."""


class CallFailed(Exception):
    """The other end met an unforeseen error, and has logged it."""


class Channel(asyncio.Protocol):
    """Use it only on the loop that opened it.

    All that is sent in one turn of that loop crosses as one frame: its length, and then its
    messages in msgpack. So a busy server pays for a write and a wake-up once for many runs.
    """

    def __init__(
        self, on_message: Callable[[Message], None], answer: Callable[[Any], Awaitable[Any]]
    ) -> None:
        self.closed = asyncio.Event()
        self._on_message = on_message
        self._answer = answer
        self._unsent: list[Message] = []
        self._unread = bytearray()
        self._call_ids = count()
        self._awaited: dict[int, asyncio.Future[Answer | None]] = {}
        self._answering = BackgroundTasks()

    async def open(self, connected: socket.socket) -> None:
        self._loop = asyncio.get_running_loop()
        await self._loop.connect_accepted_socket(lambda: self, connected)

    def close(self) -> None:
        """Send what is ready, as far as the socket takes it at once, and hang up."""
        self.flush()
        self._transport.abort()

    def send(self, message: Message) -> None:
        """A message for an end that has gone is dropped."""
        if not self._unsent:
            self._loop.call_soon(self.flush)
        self._unsent.append(message)

    def flush(self) -> None:
        messages, self._unsent = self._unsent, []
        self.send_now(messages)

    def send_now(self, messages: Sequence[Message]) -> None:
        if messages:
            tagged = [(_TAGS[type(message)], message) for message in messages]
            body = msgpack.packb(tagged, unicode_errors="surrogatepass", buf_size=4096)
            self._write(len(body).to_bytes(_HEADER_BYTES) + body)

    async def call(self, request: Request[T]) -> T:
        """The other end's result. Its `RequestError` or `StartupError` is raised here."""
        if self.closed.is_set():
            raise ChannelClosed
        call = Call(next(self._call_ids), encode(request))
        self._awaited[call.id] = awaited = self._loop.create_future()
        self.send(call)
        try:
            answer = await awaited
        finally:
            del self._awaited[call.id]
        if answer is None:
            raise ChannelClosed
        if answer.failed:
            raise _decode_error(answer.result)
        try:
            return cast(T, decode(answer.result))
        except CodecError as error:
            log.exception("The answer to a call can't be read.")
            raise CallFailed("The server's log has the cause, a CodecError.") from error

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        unread = self._unread
        unread += data
        while len(unread) >= (end := _HEADER_BYTES + int.from_bytes(unread[:_HEADER_BYTES])):
            with memoryview(unread)[_HEADER_BYTES:end] as frame:
                messages = msgpack.unpackb(frame, use_list=False, unicode_errors="surrogatepass")
            del unread[:end]
            for tag, fields in messages:
                self._receive(tuple.__new__(MESSAGES[tag], fields))

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()
        for call_id in self._awaited:
            self._settle(call_id, None)
        self._answering.interrupt()

    def _write(self, frame: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(frame)

    def _receive(self, message: Message) -> None:
        if type(message) is Call:
            self._answering.spawn(self._answer_call(message))
        elif type(message) is Answer:
            self._settle(message.id, message)
        else:
            self._on_message(message)

    def _settle(self, call_id: int, answer: Answer | None) -> None:
        if (awaited := self._awaited.get(call_id)) and not awaited.done():
            awaited.set_result(answer)

    async def _answer_call(self, call: Call) -> None:
        try:
            result, failed = encode(await self._answer(decode(call.request))), False
        except BaseException as error:  # Users' code may raise anything, and the caller must hear.
            if self.closed.is_set():
                return
            result, failed = _encode_error(error), True
            traceback.clear_frames(error.__traceback__)  # A cycle would keep all that they hold.
        self.send(Answer(call.id, result, failed))


class BlockingChannel(Channel):
    """An executor's end, on which any thread may call `send_now`.

    A write waits while the socket is full. That is brief, since a server never waits to write, and
    so always gets round to reading.
    """

    async def open(self, connected: socket.socket) -> None:
        self._writing = Lock()
        self._socket = connected.dup()
        self._socket.settimeout(_NEVER_SECONDS)  # With none, it would make the loop's reads block.
        await super().open(connected)

    def connection_lost(self, exc: Exception | None) -> None:
        with self._writing:
            self._socket.close()
        super().connection_lost(exc)

    def _write(self, frame: bytes) -> None:
        with self._writing, suppress(OSError):  # The server has gone.
            self._socket.sendall(frame)


def _encode_error(error: BaseException) -> bytes:
    if type(error).__module__ != errors.__name__:
        log.error("A call between the server and an executor failed.", exc_info=error)
        return encode((type(error).__name__, None, None))
    return encode((type(error).__name__, error.args, vars(error)))


def _decode_error(data: bytes) -> Exception:
    name, args, attributes = decode(data)
    if args is None:
        return CallFailed(f"The server's log has the cause, a {name}.")
    kind: type[Exception] = getattr(errors, name)
    error = kind.__new__(kind, *args)  # Not `kind(…)`, since each takes other arguments.
    vars(error).update(attributes)
    return error
