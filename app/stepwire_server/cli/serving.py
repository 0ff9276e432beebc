"""The commands that work on the service itself: serve, worker and migrate."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from sqlalchemy.exc import DBAPIError

from stepwire_server.cli.lock_file import Holder, ServerLockFile
from stepwire_server.cli.terminal import CommandError, emit
from stepwire_server.errors import Unavailable
from stepwire_server.settings import Settings
from stepwire_server.storage.database import Database
from stepwire_server.storage.failures import cause_of

if TYPE_CHECKING:
    from stepwire_server.serve import Companion

_CLAIM_SECONDS = 1
"""Long enough for a command that is only listing runs to finish."""
_EVERY_ADDRESS = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


def read_settings(given: Mapping[str, Any]) -> Settings:
    """The options that were given, over the environment."""
    try:
        return Settings(**given)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0]) if problem["loc"] else "settings"
        source = f"--{name.replace('_', '-')}" if name in given else f"STEPWIRE_{name.upper()}"
        raise CommandError(f"{source}: {problem['msg']}.") from None


def serve(settings: Settings, companion: Companion | None = None) -> None:
    from stepwire_server.serve import serve

    with _announced(settings):
        serve(settings, companion)


@contextmanager
def _announced(settings: Settings) -> Iterator[None]:
    """Lead the commands that want this database to the server that is about to start."""
    lock_file = ServerLockFile(settings.database_url)
    if not (settings.port and settings.serve_api and _is_free(settings)):
        yield
        return
    host = _EVERY_ADDRESS.get(settings.host, settings.host)
    url = f"http://{f'[{host}]' if ':' in host else host}:{settings.port}"
    with lock_file.claim(_CLAIM_SECONDS):
        lock_file.announce(Holder(url, lasting=True))
        yield


def _is_free(settings: Settings) -> bool:
    """A port that is taken may be another project's, and no command must be led there."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    with suppress(OSError), socket.create_server((settings.host, settings.port), family=family):
        return True
    return False


def migrate(settings: Settings) -> None:
    asyncio.run(_migrate(settings))


async def _migrate(settings: Settings) -> None:
    from stepwire_server.storage.encryption import make_cipher
    from stepwire_server.storage.keys import check_keys
    from stepwire_server.storage.migrate import migrate

    cipher = make_cipher(settings.encryption_key)
    database = Database.open(settings.database_url, direct_url=settings.direct_database_url)
    try:
        await check_keys(database, cipher)
        changed = await migrate(database)
    except (Unavailable, DBAPIError) as error:
        cause = cause_of(error)
        raise CommandError(f"Can't migrate the database {database}: {cause}") from None
    finally:
        await database.close()
    emit(f"The database {database} is {'now' if changed else 'already'} up to date.")
