"""Rebuilds the database's files, which keep what was overwritten or deleted until then."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from functools import partial
from time import monotonic

import sqlalchemy as sa

from stepwire_server.errors import Unavailable
from stepwire_server.storage.database import RETRY_SECONDS, Database
from stepwire_server.storage.encryption import private_columns
from stepwire_server.storage.tables import item_details
from stepwire_server.storage.writer import Writer

_READERS_SECONDS = 30

_NEW_TRANSACTION = sa.text("SELECT pg_current_xact_id()::xid::text")
# A standby's session has no database.
_OLDER_SNAPSHOTS = sa.text("""
    SELECT count(*) FROM pg_stat_activity
    WHERE coalesce(datname = current_database(), true)
      AND age(backend_xmin) >= age(CAST(CAST(:transaction AS text) AS xid))
""")
_OWNS_DATABASE = sa.text(
    "SELECT pg_has_role(datdba, 'USAGE') FROM pg_database WHERE datname = current_database()"
)
# The planner's statistics hold samples of each column's values.
_STATISTICS = "pg_catalog.pg_statistic"


async def vacuum(database: Database, tables: Sequence[sa.Table]) -> list[str]:
    """Returns the statements that this role may not run, and the database's owner should."""
    if await database.read(lambda connection: connection.dialect.name) == "sqlite":
        await database.change_schema(_vacuum_sqlite)
        return []
    names = ", ".join(table.name for table in tables)
    forget = map(_forgetting_statistics, tables)
    await database.change_schema(partial(_maintain, [*forget, f"ANALYZE {names}"]))
    await _outlast_readers(database)
    await database.change_schema(partial(_maintain, [f"VACUUM FULL {names}"]))
    last = f"VACUUM FULL {_STATISTICS}"
    if not await database.read(lambda connection: connection.scalar(_OWNS_DATABASE)):
        return [last]
    await database.change_schema(partial(_maintain, [last]))
    return []


def _vacuum_sqlite(writer: Writer) -> None:
    connection = writer.connection
    connection.exec_driver_sql("COMMIT")  # A writer is in a transaction, where neither can run.
    connection.exec_driver_sql("VACUUM")
    if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy:
        raise Unavailable("another program is reading it, which keeps old data in its files")


def _forgetting_statistics(table: sa.Table) -> str:
    """Setting a column's type drops its statistics, which ANALYZE keeps if the table is empty.

    It also fails for a role that doesn't own the table, where VACUUM would skip it silently.
    """
    changes = [f"ALTER {name} TYPE bytea" for name in private_columns(table)]
    if table is item_details:
        changes.append(f"ALTER {item_details.c.plain_vectors.name} TYPE real[]")
    return f"ALTER TABLE {table.name} {', '.join(changes)}"


def _maintain(statements: Sequence[str], writer: Writer) -> None:
    for statement in ("SET statement_timeout = 0", *statements):
        writer.connection.exec_driver_sql(statement)


async def _outlast_readers(database: Database) -> None:
    """PostgreSQL copies an old row into the new file as long as any transaction could see it."""
    now = {"transaction": await database.read(lambda it: it.scalar(_NEW_TRANSACTION))}
    deadline = monotonic() + _READERS_SECONDS
    while await database.read(lambda it: it.scalar(_OLDER_SNAPSHOTS, now)):
        if monotonic() > deadline:
            raise Unavailable("a long transaction, such as a backup, keeps old data in its files")
        await asyncio.sleep(RETRY_SECONDS)
