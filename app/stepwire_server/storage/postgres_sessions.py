"""Opens connections to PostgreSQL, and refuses a database that Stepwire can't use."""

from __future__ import annotations

import asyncio
from typing import Any

import asyncpg

from stepwire_server.errors import StartupError, Unavailable
from stepwire_server.storage.postgres_failures import describe
from stepwire_server.storage.postgres_url import PostgresUrl

APPLICATION_NAME = "stepwire"
"""Marks our sessions in `pg_stat_activity`."""
LOWEST_VERSION = 14
"""The first that can end an idle session, and wait for a session to end. The lock needs both."""

# Keepalives stop a firewall from forgetting a quiet connection, and end those of a dead machine.
SESSION_SETTINGS = {
    "default_transaction_isolation": "read committed",
    "tcp_keepalives_idle": "20",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "4",
}

_ENCODINGS = ("UTF8", "SQL_ASCII")
"""The second stores whatever bytes it is given."""
_SETUP_SECONDS = 5


async def connect(url: PostgresUrl, **options: Any) -> asyncpg.Connection:
    """`options` are for the driver."""
    try:
        connection = await _connect_to_any_host(url, options)
    except (
        OSError,
        ValueError,  # The URL has a bad parameter.
        asyncpg.InterfaceError,
        asyncpg.InternalClientError,
        asyncpg.PostgresError,
    ) as error:
        raise Unavailable(describe(error)) from error
    try:
        _check(connection, url)
        await configure(connection, SESSION_SETTINGS)
    except BaseException:
        connection.terminate()
        raise
    return connection


async def configure(connection: asyncpg.Connection, settings: dict[str, str]) -> None:
    """A pooler reports a process id of its own, and then nothing is set.

    The settings would stay on a connection that other clients use.
    """
    async with asyncio.timeout(_SETUP_SECONDS):
        await connection.execute(
            f"{set_all(settings)} WHERE pg_backend_pid() = {connection.get_server_pid()}"
        )


def set_all(settings: dict[str, str]) -> str:
    """A statement without parameters. It is not prepared, so any pooler passes it on."""
    calls = (f"set_config('{name}', '{value}', false)" for name, value in settings.items())
    return f"SELECT {', '.join(calls)}"


def is_over_limit(refusal: Unavailable) -> bool:
    """Whether the role, the database or the server has all the connections that it may."""
    return isinstance(refusal.__cause__, asyncpg.TooManyConnectionsError)


async def _connect_to_any_host(url: PostgresUrl, options: dict[str, Any]) -> asyncpg.Connection:
    options = options | {"server_settings": {"application_name": APPLICATION_NAME}}
    *others, last = url.connect_arguments()
    for arguments in others:
        try:
            return await asyncpg.connect(**arguments, **options)
        except (OSError, asyncpg.CannotConnectNowError, asyncpg.TargetServerAttributeNotMatched):
            continue
    return await asyncpg.connect(**last, **options)


def _check(connection: asyncpg.Connection, url: PostgresUrl) -> None:
    version = connection.get_server_version().major
    if version < LOWEST_VERSION:
        raise StartupError(
            f"{url} is PostgreSQL {version}, and Stepwire needs {LOWEST_VERSION} or later."
        )
    encoding = getattr(connection.get_settings(), "server_encoding", "UTF8")
    if encoding not in _ENCODINGS:
        raise StartupError(
            f"The database {url} has the encoding {encoding}, which can't hold every name. Make "
            "one with `createdb --encoding UTF8 --template template0`, and move any data there "
            "with pg_dump."
        )
