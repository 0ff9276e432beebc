"""Brings a database's schema up to date."""

from __future__ import annotations

from importlib.resources import files
from pathlib import Path

import sqlalchemy as sa

from stepwire_server.errors import StartupError
from stepwire_server.storage.database import Database
from stepwire_server.storage.writer import Writer

MIGRATION_LOCK = 0x53746570_00000002
VERSION_TABLE = "stepwire_version"
SCRIPTS = Path(str(files("stepwire_migrations")))


async def migrate(database: Database) -> bool:
    """Returns whether the schema was out of date. Servers that start together take turns."""
    revisions = sorted(script.name.partition("_")[0] for script in SCRIPTS.glob("versions/0*.py"))
    stored = await database.read(_stored_revision)
    if stored == revisions[-1]:
        return False
    if stored is not None and stored not in revisions:
        raise StartupError(
            f"The database {database} was written by a newer Stepwire (schema {stored}). Upgrade."
        )
    await database.change_schema(_upgrade)
    return True


def _stored_revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return revision


def _upgrade(writer: Writer) -> None:
    # Alembic is slow to import, and most starts don't need it.
    from alembic import command
    from alembic.config import Config

    connection = writer.begin()
    if connection.dialect.name == "postgresql":
        # A limit that is set for the role or the database is meant for ordinary queries.
        connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    command.upgrade(config, "head")
