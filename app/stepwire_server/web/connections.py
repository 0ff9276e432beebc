"""Keeps connections that ask for nothing from using up the server's descriptors and memory."""

from __future__ import annotations

import errno
import logging
import os
import socket
import sys
from asyncio import Transport
from collections.abc import Iterable
from contextlib import suppress
from time import monotonic

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

log = logging.getLogger(__name__)

KEEP_ALIVE_SECONDS = 75
"""Longer than proxies keep an idle connection, so that they are the ones to close it."""

_LARGEST_HEAD_BYTES = 128 * 1024
_SECONDS_IN_SHORTAGE = 1
_WARNING_INTERVAL_SECONDS = 60
_UNREAD_MILLISECONDS = 600_000
_DESCRIPTOR_LIMITS = (2**16, 10_240)
"""What is wanted, and what macOS grants at least."""


class Connection(HttpToolsProtocol):
    """Notes since when it has waited for a request. Uvicorn itself would wait for ever."""

    _head_bytes = 0

    def connection_made(self, transport: Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._begin_waiting(is_kept_alive=False)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > _LARGEST_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's headers are too large.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._begin_waiting(is_kept_alive=False)

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._begin_waiting(is_kept_alive=True)

    def close_if_overdue(self, now: float, head_seconds: float, idle_seconds: float) -> None:
        """The time is for all of a request's headers, so a trickle of them gains nothing."""
        is_waiting = self.cycle is None or self.cycle.response_complete
        allowed = idle_seconds if self._is_kept_alive else head_seconds
        if is_waiting and now - self._waiting_since > allowed:
            self.transport.close()

    def _begin_waiting(self, *, is_kept_alive: bool) -> None:
        self._waiting_since, self._is_kept_alive = monotonic(), is_kept_alive


class ConnectionSweeper:
    """One sweep for all costs less than a timer for each request."""

    def __init__(self, request_timeout_seconds: float) -> None:
        self._timeout = request_timeout_seconds
        self._quiet_until = 0.0

    def sweep(self, connections: Iterable[object]) -> None:
        now, head_seconds, idle_seconds = monotonic(), self._timeout, KEEP_ALIVE_SECONDS
        waiting = [connection for connection in connections if isinstance(connection, Connection)]
        if _is_out_of_descriptors():
            head_seconds = idle_seconds = _SECONDS_IN_SHORTAGE
            self._warn(now, len(waiting))
        for connection in waiting:
            connection.close_if_overdue(now, head_seconds, idle_seconds)

    def _warn(self, now: float, connections: int) -> None:
        if now >= self._quiet_until:
            self._quiet_until = now + _WARNING_INTERVAL_SECONDS
            log.warning(
                "The server is out of file descriptors, with %d connections. It turns new ones "
                "away, and closes idle ones. Raise the hard limit (ulimit -Hn, or LimitNOFILE).",
                connections,
            )


def raise_descriptor_limit() -> None:
    """Shells and systemd set a soft limit of 1,024, and leave it to each program to raise it."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for limit in _DESCRIPTOR_LIMITS:
        wanted = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
        with suppress(ValueError, OSError):
            if 0 <= soft < wanted:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return


def drop_stalled_readers(listener: socket.socket) -> None:
    """Have Linux close a connection whose client has taken nothing for ten minutes."""
    if sys.platform == "linux":
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNREAD_MILLISECONDS)


def _is_out_of_descriptors() -> bool:
    """The event loop doesn't say: it closes the connections that it can't accept."""
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        return error.errno in (errno.EMFILE, errno.ENFILE)
    return False
