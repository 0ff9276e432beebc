"""Keeps other machines and other sites' pages away from a server that can't tell who is calling.

A page can reach the loopback interface in two ways. Under its own origin it sends `Origin`. Or it
points its own name at 127.0.0.1, and then `Host` gives it away.
"""

from __future__ import annotations

import re
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address

from starlette.requests import HTTPConnection

from stepwire_server.errors import Forbidden, StartupError
from stepwire_server.settings import Settings

HOW_TO_OPEN = (
    "Set STEPWIRE_API_KEYS=owner:key or a JWT setting, or pass --no-auth (STEPWIRE_NO_AUTH=true) "
    "to let in anyone who can reach it."
)

_HOST = r"(?:(?P<name>[\w.-]+)|\[(?P<address>[0-9a-f:.]+)\])(?::\d+)?"
_HOST_HEADER = re.compile(_HOST)
_ORIGIN = re.compile(rf"[a-z][a-z0-9+.-]*://{_HOST}")
_DEFAULT_PORT = re.compile(r"^(http://.*):80$|^(https://.*):443$")


class OriginPolicy:
    def __init__(self, settings: Settings) -> None:
        self.origins = frozenset(map(_listed_origin, settings.cors_origins))
        self._hosts = frozenset(map(_listed_host, settings.allowed_hosts))
        self._open = settings.no_auth

    def check_peer_and_host(self, request: HTTPConnection) -> None:
        """The peer matters when another program does the listening. A Unix socket has none."""
        peer = request.scope.get("client")
        if peer and not self._open and not is_loopback(peer[0]):
            raise Forbidden(
                "remote_caller",
                "This server has no credentials, so it answers its own machine only. "
                + HOW_TO_OPEN,
            )
        host = request.headers.get("host", "")
        if not self._answers_to(_host_name(host)):
            raise Forbidden(
                "foreign_host",
                f"This server has no credentials, and doesn't answer to the name {host[:100]!r}. "
                "Use localhost, or list the name in STEPWIRE_ALLOWED_HOSTS.",
            )

    def check_origin(self, request: HTTPConnection) -> None:
        headers = request.headers
        origin = headers.get("origin")
        if (
            origin is None
            or origin in self.origins
            or "*" in self.origins
            or origin.partition("://")[2] == headers.get("host")
            # The browser's word, which holds behind a proxy that rewrites Host.
            or headers.get("sec-fetch-site") == "same-origin"
        ):
            return
        raise Forbidden(
            "foreign_origin",
            f"Pages from {origin[:100]!r} may not call this server. List the origin in "
            "STEPWIRE_CORS_ORIGINS.",
        )

    def _answers_to(self, name: str) -> bool:
        if name in self._hosts or "*" in self._hosts or name.endswith(".localhost"):
            return True
        return is_loopback(name) or (self._open and _address(name) is not None)


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _address(host: str) -> IPv4Address | IPv6Address | None:
    return _parse_address(host) if len(host) < 64 else None


@lru_cache(256)
def _parse_address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _host_name(header: str) -> str:
    """Without its port or brackets. Empty if the header is no host at all."""
    match = _HOST_HEADER.fullmatch(header.lower())
    return (match["name"] or match["address"]).removesuffix(".") if match else ""


def _listed_host(entry: str) -> str:
    if name := entry if entry == "*" else _host_name(entry):
        return name
    raise StartupError(
        f"STEPWIRE_ALLOWED_HOSTS: {entry!r} is not a host name, such as stepwire.example.com."
    )


def _listed_origin(entry: str) -> str:
    """As a browser sends it."""
    origin = _DEFAULT_PORT.sub(r"\1\2", entry.lower().removesuffix("/"))
    if origin == "*" or _ORIGIN.fullmatch(origin):
        return origin
    raise StartupError(
        f"STEPWIRE_CORS_ORIGINS: {entry!r} is not an origin, such as https://app.example.com or "
        "http://localhost:3000."
    )
