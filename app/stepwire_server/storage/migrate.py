"""Brings a database's schema up to date, and keeps other roles out of its tables."""

from __future__ import annotations

import logging
from importlib.resources import files
from pathlib import Path

import sqlalchemy as sa

from stepwire_server.errors import StartupError
from stepwire_server.storage.database import Database
from stepwire_server.storage.postgres_schema import grants_to_others, own_schema
from stepwire_server.storage.writer import Writer

log = logging.getLogger(__name__)

MIGRATION_LOCK = 0x53746570_00000002
VERSION_TABLE = "stepwire_version"
SCRIPTS = Path(str(files("stepwire_migrations")))

_KEPT_SECRETS = "0001"
"""Secrets were not erased under this revision, and copies of them may lie in free space."""


async def migrate(database: Database) -> bool:
    """Returns whether the schema was out of date. Servers that start together take turns."""
    revisions = sorted(script.name.partition("_")[0] for script in SCRIPTS.glob("versions/0*.py"))
    stored = await database.read(_stored_revision)
    if stored == revisions[-1]:
        if await database.read(_is_open_to_others):
            await database.change_schema(_make_private)
        return False
    if stored is not None and stored not in revisions:
        raise StartupError(
            f"The database {database} was written by a newer Stepwire (schema {stored}). Upgrade."
        )
    await database.change_schema(_upgrade)
    if stored == _KEPT_SECRETS:
        await database.scrub()
    return True


def _stored_revision(connection: sa.Connection) -> str | None:
    inspector = sa.inspect(connection)
    schema = own_schema(connection) if _is_postgres(connection) else None
    if inspector.has_table(VERSION_TABLE, schema):
        query = sa.text(f"SELECT version_num FROM {VERSION_TABLE}")
        revision: str | None = connection.scalar(query)
        return revision
    if schema and inspector.has_table(VERSION_TABLE):
        log.warning(
            "Stepwire makes new tables in the schema %s. To use those that a later schema of the "
            "search_path has, put that one first.",
            schema,
        )
    return None


def _upgrade(writer: Writer) -> None:
    # Alembic is slow to import, and most starts don't need it.
    from alembic import command
    from alembic.config import Config

    connection = _begin(writer)
    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    command.upgrade(config, "head")
    if _is_postgres(connection):
        _revoke_grants(connection)


def _is_open_to_others(connection: sa.Connection) -> bool:
    return _is_postgres(connection) and bool(grants_to_others(connection, VERSION_TABLE))


def _make_private(writer: Writer) -> None:
    _revoke_grants(_begin(writer))


def _revoke_grants(connection: sa.Connection) -> None:
    """A database may grant each new table to other roles, as Supabase does to `anon`."""
    if grants := grants_to_others(connection, VERSION_TABLE):
        names, roles = (", ".join(sorted(set(column))) for column in zip(*grants, strict=True))
        connection.exec_driver_sql(f"REVOKE ALL ON {names} FROM {roles} CASCADE")
        log.info("These roles can no longer use Stepwire's tables: %s.", roles)


def _begin(writer: Writer) -> sa.Connection:
    connection = writer.begin()
    if _is_postgres(connection):
        # A limit that is set for the role or the database is meant for ordinary queries.
        connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
        # The tables of a later schema must not be taken for ours.
        only_ours = sa.func.quote_ident(sa.func.current_schema())
        connection.execute(sa.select(sa.func.set_config("search_path", only_ours, True)))
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
    return connection


def _is_postgres(connection: sa.Connection) -> bool:
    return connection.dialect.name == "postgresql"
