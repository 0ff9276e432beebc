"""Keeps the database's record of its encryption keys, and holds every process to it.

All processes on a database encrypt with the same key, and have each key that its data may need.
So the key that encrypts changes only while no server is running.
"""

from __future__ import annotations

import asyncio
import logging
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

import sqlalchemy as sa

from stepwire_server.errors import DatabaseInUse, StartupError, Unavailable
from stepwire_server.storage.database import RETRY_SECONDS, Database
from stepwire_server.storage.encryption import attach_cipher, cipher_of
from stepwire_server.storage.migrate import migrate
from stepwire_server.storage.tables import keys
from stepwire_server.storage.writer import Writer

if TYPE_CHECKING:
    from stepwire_server.storage.cipher import Cipher

log = logging.getLogger(__name__)

_CURRENT = sa.select(keys.c.id).where(keys.c.encrypts)
_IS_CHECKED = "key_is_checked"


async def check_keys(database: Database, cipher: Cipher | None) -> bool:
    """Refuse a missing or wrong key. Returns whether the first is the one that encrypts already."""
    stored = await database.read(_read_keys)
    if cipher is None:
        if stored:
            raise StartupError(
                f"The database {database} is encrypted, and no key was given. Set "
                "STEPWIRE_ENCRYPTION_KEY, or give SqlSaver its encryption_key."
            )
        return True
    if missing := sorted(stored.keys() - set(cipher.key_ids)):
        raise StartupError(
            f"The database {database} needs an encryption key that was not given (id "
            f"{', '.join(missing)}; given: {', '.join(cipher.key_ids)}). List an old key after the "
            "new one until `stepwire encrypt` has finished."
        )
    return stored.get(cipher.key_ids[0], False)


async def adopt_key(database: Database, cipher: Cipher, guard: Database, seconds: float) -> None:
    """Make the first key the one that encrypts, waiting so long for servers to stop.

    `guard` is the same database, opened again. It holds the lock meanwhile, and is then closed.
    """
    deadline = monotonic() + seconds
    try:
        while not await check_keys(database, cipher):
            if await guard.lock():
                await check_keys(database, cipher)  # Another may have had the lock until now.
                await migrate(database)
                await database.write(partial(_make_current, cipher.key_ids[0]))
                log.info("New data is encrypted with key %s from now on.", cipher.key_ids[0])
            elif monotonic() > deadline:
                raise DatabaseInUse(
                    f"A server is using the database {database} with another encryption key, or "
                    "with none. Stop every server and worker, then start them with the new key."
                )
            else:
                await asyncio.sleep(RETRY_SECONDS)
    finally:
        await guard.close()


async def use_cipher(database: Database, cipher: Cipher) -> None:
    """For all of its reads and writes from now on."""
    await database.read(lambda connection: attach_cipher(connection, cipher))


def key_has_changed(connection: sa.Connection) -> bool:
    """It can, behind the back of a process that holds no lock or was cut off from its own."""
    cipher = cipher_of(connection)
    current: str | None = connection.scalar(_CURRENT)
    return current != (cipher.key_ids[0] if cipher else None)


def cipher_for_writing(connection: sa.Connection) -> Cipher | None:
    """Each new connection is checked once, since it may be the first after being cut off."""
    if _IS_CHECKED not in connection.info:
        if key_has_changed(connection):
            raise Unavailable("its encryption key has changed")
        connection.info[_IS_CHECKED] = True
    return cipher_of(connection)


def forget_old_keys(writer: Writer) -> None:
    writer.begin().execute(keys.delete().where(~keys.c.encrypts))


def _read_keys(connection: sa.Connection) -> dict[str, bool]:
    inspector = sa.inspect(connection)
    # A later schema of PostgreSQL's search path may have another service's table.
    if not inspector.has_table(keys.name, inspector.default_schema_name):
        return {}
    return {row.id: row.encrypts for row in connection.execute(sa.select(keys))}


def _make_current(key_id: str, writer: Writer) -> None:
    connection = writer.begin()
    connection.execute(keys.delete().where(keys.c.id == key_id))
    connection.execute(keys.update().values(encrypts=False))
    connection.execute(keys.insert().values(id=key_id, encrypts=True))
