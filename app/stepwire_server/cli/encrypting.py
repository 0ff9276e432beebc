"""The command that encrypts what is already stored."""

from __future__ import annotations

import asyncio

from sqlalchemy.exc import DBAPIError

from stepwire_server.cli.lock_file import ServerLockFile
from stepwire_server.cli.terminal import CommandError, emit, say
from stepwire_server.errors import DatabaseInUse, Unavailable
from stepwire_server.settings import Settings
from stepwire_server.storage.cipher import Undecryptable
from stepwire_server.storage.failures import cause_of
from stepwire_server.storage.reencryption import PRIVATE_TABLES, reencrypt
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.vacuum import vacuum


def encrypt(settings: Settings) -> None:
    if not settings.encryption_key:
        raise CommandError(
            "There is no key. Make one with `openssl rand -base64 32`, keep it safe, and set it "
            "as STEPWIRE_ENCRYPTION_KEY."
        )
    if (file := ServerLockFile(settings.database_url).file) and not file.exists():
        raise CommandError(f"There is no database {file}. Give its --database-url.")
    # Past any pooler, since vacuuming changes a setting of its session.
    url = settings.direct_database_url or settings.database_url
    asyncio.run(_encrypt(Storage(url, keys=settings.encryption_key)))


async def _encrypt(storage: Storage) -> None:
    database, cipher = storage.database, storage.cipher
    assert cipher
    try:
        await storage.open(shared=False)
    except DatabaseInUse:
        raise CommandError(
            f"A server is using the database {database}. Stop every server and worker first."
        ) from None
    try:
        async for table, rows in reencrypt(database, cipher.prefix):
            say(f"{table}: {rows:,} rewritten")
        say("Vacuuming, so that the files keep no old data.")
        left_undone = await vacuum(database, PRIVATE_TABLES)
    except Undecryptable as error:
        raise CommandError(f"Can't finish encrypting the database {database}. {error}") from None
    except (Unavailable, DBAPIError) as error:
        cause = cause_of(error)
        raise CommandError(
            f"Can't finish encrypting the database {database}: {cause}. Repeat the command."
        ) from None
    finally:
        await storage.close()
    emit(f"The database {database} is encrypted, and needs only the first key.")
    for statement in left_undone:
        say(f"Samples of old values remain until its owner runs: {statement}", "yellow")
