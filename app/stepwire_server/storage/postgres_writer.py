"""Writes to PostgreSQL: every table in one statement, which is given an array of rows for each."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from typing import Any, TypeVar

import asyncpg
import sqlalchemy as sa
from sqlalchemy.util import await_

from stepwire_server.storage.tables import threads
from stepwire_server.storage.writer import Insert, Lookup, Update, VersionConflict, Writer, Writes

T = TypeVar("T")

NEWS_CHANNEL = "stepwire_news"

# Planning such a statement costs more than running it, so its first plan is kept, and that must not
# read a whole table, however small. Through a pooler, whose process id is not the database's, the
# settings would be left to its other clients.
PLANNER_SETTINGS = """
    SELECT set_config('plan_cache_mode', 'force_generic_plan', false),
        set_config('enable_seqscan', 'off', false), set_config('jit', 'off', false)
    WHERE pg_backend_pid() = {pid}
"""

# It locks in the same order as a `Lookup` does.
_UNCHANGED = f"""
    SELECT ARRAY(SELECT version FROM {threads.name} WHERE key = ANY($1) ORDER BY key FOR UPDATE)
        = $2::bigint[]
"""
_ANNOUNCE = (
    f"SELECT count(pg_notify('{NEWS_CHANNEL}', news)) FROM unnest($3::text[]) AS news "
    "WHERE (TABLE unchanged)"
)


class PostgresWriter(Writer):
    """Its connection commits each statement by itself, until `begin`."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self._has_begun = False
        self.may_have_committed = False
        self._driver: asyncpg.Connection = connection.connection.driver_connection

    def perform(self, work: Callable[[Writer], T]) -> T:
        try:
            result = work(self)
        except VersionConflict:
            if self._has_begun:
                await_(self._driver.execute("ROLLBACK"))
            raise
        if self._has_begun:
            self.may_have_committed = True
            await_(self._driver.execute("COMMIT"))
        return result

    def begin(self) -> sa.Connection:
        if not self._has_begun:
            assert not self.may_have_committed, "what was sent before is not in the transaction"
            self._has_begun = True
            await_(self._driver.execute("BEGIN"))
        return self.connection

    def look_up(self, how: Lookup, *values: Collection[Any]) -> Iterable[Sequence[Any]]:
        rows: list[Sequence[Any]] = await_(self._driver.fetch(_select(how), *values))
        return rows

    def send(self, writes: Writes) -> None:
        keys = sorted(writes.versions)
        versions = [writes.versions[key] for key in keys]
        kinds = tuple(sorted(writes.rows, key=id))  # One statement serves any order.
        rows = [writes.rows[how] for how in kinds]
        self.may_have_committed = not self._has_begun and not self._driver.is_closed()
        statement = _change_all(kinds)
        if not await_(self._driver.fetchval(statement, keys, versions, writes.news, *rows)):
            raise VersionConflict


@cache
def _select(how: Lookup) -> str:
    wanted = " OR ".join(f"{name} = ANY(${at})" for at, name in enumerate(how.by, start=1))
    if how.locks:  # Ordering by a column tempts the planner to read its whole index.
        first = how.by[0]
        found = f"SELECT {first} FROM {how.table} WHERE {wanted}"
        wanted = f"{first} = ANY(ARRAY({found})) ORDER BY {first} FOR UPDATE"
    return f"SELECT {', '.join(how.columns)} FROM {how.table} WHERE {wanted}"


@cache
def _change_all(kinds: tuple[Insert | Update, ...]) -> str:
    """It says whether the threads were unchanged, and does nothing unless they were."""
    parts = "".join(f", part_{at} AS ({_change(how, at)})" for at, how in enumerate(kinds, start=4))
    return f"WITH unchanged AS ({_UNCHANGED}){parts} SELECT *, ({_ANNOUNCE}) FROM unchanged"


def _change(how: Insert | Update, parameter: int) -> str:
    rows = f"unnest(${parameter}::{how.table}[]) AS new WHERE (TABLE unchanged)"
    if isinstance(how, Insert):
        names = ", ".join(how.columns)
        return f"INSERT INTO {how.table} ({names}) SELECT {names} FROM {rows} {how.on_conflict}"
    changes, key = ", ".join(f"{name} = new.{name}" for name in how.columns), how.key
    # The last condition keeps any kind of join from reading the whole table.
    return (
        f"UPDATE {how.table} AS old SET {changes} FROM {rows} AND old.{key} = new.{key} "
        f"AND old.{key} = ANY(ARRAY(SELECT {key} FROM {rows}))"
    )
