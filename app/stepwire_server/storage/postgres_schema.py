"""The schema that holds Stepwire's tables: the first of the session's `search_path`.

Each schema is a service of its own, with its own lock and its own notifications.
"""

from __future__ import annotations

import csv

import sqlalchemy as sa

from stepwire_server.errors import StartupError
from stepwire_server.storage import tables

SCHEMA_NUMBER = """
    CASE current_schema() WHEN 'public' THEN 0
    ELSE quote_ident(current_schema())::regnamespace::oid::bigint END
"""
"""In SQL. With 0, the lock and the channel are those that every release uses."""
NOTIFY_CHANNEL = f"concat('stepwire_news', nullif({SCHEMA_NUMBER}, 0))"
"""In SQL."""

_GRANTS_TO_OTHERS = sa.text(r"""
    SELECT DISTINCT pg_class.oid::regclass::text,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM pg_class, aclexplode(relacl)
    WHERE relnamespace = quote_ident(current_schema())::regnamespace
      AND (relname = ANY(:names) OR relname LIKE 'stepwire\_pgqueuer%')
      AND pg_has_role(relowner, 'USAGE')
      AND grantee NOT IN (relowner, quote_ident(current_user)::regrole)
""")


def own_schema(connection: sa.Connection) -> str:
    """PostgreSQL silently skips a schema that is missing, which leads to another's tables."""
    query = sa.select(sa.func.current_schema(), sa.func.current_setting("search_path"))
    schema, path = connection.execute(query).one()
    first = next(iter(next(csv.reader([path], skipinitialspace=True))), "").strip()
    # The role's own schema may be missing. Supabase spells it with a backslash.
    if schema is None or first.lower() not in ("$user", r"\$user", schema.lower()):
        raise StartupError(
            f"The search_path is {path}, and its first schema is missing or closed to this role. "
            "Create it, or take it out of the path."
        )
    return str(schema)


def grants_to_others(connection: sa.Connection, version_table: str) -> list[tuple[str, str]]:
    """Each of our tables and sequences, with each role that may use it and is not ours."""
    names = [*tables.metadata.tables, version_table]
    return [(name, role) for name, role in connection.execute(_GRANTS_TO_OTHERS, {"names": names})]
