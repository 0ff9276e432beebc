"""PostgreSQL's URLs, as `psql` takes them and as hosted databases hand them out.

A URL becomes libpq's keywords. The driver interprets those that it knows, and sends the server any
other as a setting. So the rest are translated or dropped here.
"""

from __future__ import annotations

import os
import re
import ssl
from typing import Any
from urllib.parse import unquote, unquote_plus, urlencode

from stepwire_server.errors import StartupError

_CONNECT_SECONDS = 5
_DEFAULT_PORT = "5432"

_FREE_TEXT = re.compile(r"[?&](user|password|passfile|dbname|host|options|ssl\w+|\w*_name)=|$")
"""From the first of these parameters on, an `@` is part of a value."""
_CREDENTIALS = re.compile(r"(?P<user>[^:/?]*)(:(?P<password>[^@]*(@[^/]*)?))?")
_HOST = re.compile(r"(?P<host>\[[^]]+]|[^:@]*)(:(?P<port>\d*))?")
_MALFORMED = (
    "The database URL must be postgresql://user:password@host:port/database. In a password, write "
    "@ as %40, / as %2F and ? as %3F."
)

_SSL_MODES = {
    "true": "require",
    "1": "require",
    "no-verify": "require",
    "false": "disable",
    "0": "disable",
}
_IGNORED = frozenset(
    {
        # Stepwire sees to these itself.
        *("client_encoding", "fallback_application_name", "tcp_user_timeout"),
        *("keepalives", "keepalives_count", "keepalives_idle", "keepalives_interval"),
        # The driver has no such features.
        *("channel_binding", "gssdelegation", "gssencmode", "load_balance_hosts"),
        *("require_auth", "sslcertmode", "sslcompression", "sslsni"),
        # These are meant for other clients.
        *("connection_limit", "pool_timeout", "socket_timeout", "statement_cache_size", "supa"),
    }
)


class PostgresUrl:
    """As text, it has neither the password nor the parameters."""

    def __init__(self, text: str) -> None:
        credentials, rest = _split_credentials(text.partition("://")[2])
        self._location, _, query = rest.partition("?")
        hosts, _, database = self._location.partition("/")
        given = credentials | _parse_hosts(hosts) | {"dbname": unquote(database)}
        given |= _parse_query(query)
        self._keywords = {
            name: value for name, value in given.items() if value and name not in _IGNORED
        }
        self.is_pooler = self._keywords.pop("pgbouncer", None) == "true"
        seconds = self._keywords.pop("connect_timeout", "")
        self._connect_seconds = (seconds.isdecimal() and int(seconds)) or _CONNECT_SECONDS
        self._translate_tls()
        self._translate_schema()
        self._translate_addresses()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PostgresUrl) and self._keywords == other._keywords

    def __hash__(self) -> int:
        return hash(frozenset(self._keywords.items()))

    def __str__(self) -> str:
        who = self._keywords.get("user", "") + (":***" if "password" in self._keywords else "")
        return f"postgresql://{who}{'@' if who else ''}{self._location}"

    def keywords(self) -> dict[str, str]:
        """Those of libpq, and any settings for the server."""
        return self._keywords | {"connect_timeout": str(self._connect_seconds)}

    def connect_arguments(self) -> list[dict[str, Any]]:
        """For `asyncpg.connect`, host by host, or one that is dead would use up everyone's time."""
        keywords = dict(self._keywords)
        shared: dict[str, Any] = {"timeout": self._connect_seconds}
        if keywords.get("sslrootcert", os.environ.get("PGSSLROOTCERT")) == "system":
            shared["ssl"] = self._trusting_the_system()
        hosts, ports = keywords.pop("host", "").split(","), keywords.pop("port", "").split(",")
        if len(ports) == 1:
            ports *= len(hosts)
        if len(ports) != len(hosts):
            raise ValueError(f"the URL has {len(ports)} ports for {len(hosts)} hosts")
        addresses = ({"host": host, "port": port} for host, port in zip(hosts, ports, strict=True))
        return [shared | {"dsn": _dsn(keywords | address)} for address in addresses]

    def _translate_tls(self) -> None:
        keywords = self._keywords
        other_spelling = keywords.pop("ssl", None)
        if mode := keywords.get("sslmode", other_spelling):
            keywords["sslmode"] = _SSL_MODES.get(mode.lower(), mode)
        if keywords.get("sslrootcert") == "system":
            keywords["sslmode"] = "verify-full"

    def _translate_schema(self) -> None:
        """Prisma's URLs name the default schema too, and a pooler would refuse the setting."""
        if (schema := self._keywords.pop("schema", "public")) != "public":
            self._keywords["search_path"] = '"{}"'.format(schema.replace('"', '""'))

    def _translate_addresses(self) -> None:
        """The driver checks a certificate against what it connects to, so that takes the name."""
        keywords = self._keywords
        addresses = keywords.pop("hostaddr", None)
        if addresses and not ("host" in keywords and keywords.get("sslmode") == "verify-full"):
            keywords["host"] = addresses

    def _trusting_the_system(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        context.set_alpn_protocols(["postgresql"])
        if certificate := self._keywords.get("sslcert"):
            key, password = self._keywords.get("sslkey"), self._keywords.get("sslpassword", "")
            context.load_cert_chain(certificate, key, password)
        return context


def _split_credentials(text: str) -> tuple[dict[str, str], str]:
    """They end at the last `@`, so that no part of a password is taken for a host and printed."""
    free_text = _FREE_TEXT.search(text)
    assert free_text
    at = text.rfind("@", 0, free_text.start())
    if at < 0:
        return {}, text
    if not (found := _CREDENTIALS.fullmatch(text[:at])):
        raise StartupError(_MALFORMED)
    return {name: unquote(value) for name, value in found.groupdict("").items()}, text[at + 1 :]


def _parse_hosts(text: str) -> dict[str, str]:
    hosts, ports = [], []
    for address in text.split(","):
        if not (found := _HOST.fullmatch(address)):
            raise StartupError(_MALFORMED)
        hosts.append(unquote(found["host"]))
        ports.append(found["port"])
    listed = ",".join(port or _DEFAULT_PORT for port in ports) if any(ports) else ""
    return {"host": ",".join(hosts), "port": listed}


def _parse_query(text: str) -> dict[str, str]:
    """To libpq a plus is a plus, but in `options` it is an encoder's way to write a space."""
    pairs = (pair.partition("=") for pair in text.split("&") if pair)
    return {
        unquote(name): unquote_plus(value) if name == "options" else unquote(value)
        for name, _, value in pairs
    }


def _dsn(keywords: dict[str, str]) -> str:
    host = keywords["host"]
    if host.count(":") > 1 and not host.startswith(("[", "/")):  # The driver wants IPv6 bracketed.
        keywords["host"] = f"[{host}]"
    return f"postgresql://?{urlencode({name: value for name, value in keywords.items() if value})}"
