"""Writes to PostgreSQL: every table in one statement, which is given an array of rows for each."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from typing import Any, TypeVar, cast

import sqlalchemy as sa
from sqlalchemy.engine import AdaptedConnection

from stepwire_server.storage.tables import threads
from stepwire_server.storage.writer import Insert, Lookup, Update, VersionConflict, Writer, Writes

T = TypeVar("T")

NOTIFY_CHANNEL = "stepwire_news"

# Planning a write costs more than running it, so its first plan is kept. That plan must not scan a
# table, which may be small now and large later. Behind a pooler, which reports a process id of its
# own, nothing is set: the settings would stay on a connection that other clients use.
PLANNER_SETTINGS = """
    SELECT set_config('plan_cache_mode', 'force_generic_plan', false),
        set_config('enable_seqscan', 'off', false), set_config('jit', 'off', false)
    WHERE pg_backend_pid() = {pid}
"""

# Threads are locked in the order of their keys, as by a `Lookup`, so that writers can't deadlock.
_UNCHANGED = f"""
    SELECT ARRAY(SELECT version FROM {threads.name} WHERE key = ANY($1) ORDER BY key FOR UPDATE)
        = $2::bigint[]
"""
_ANNOUNCE = (
    f"SELECT count(pg_notify('{NOTIFY_CHANNEL}', payload)) FROM unnest($3::text[]) AS payload "
    "WHERE (TABLE unchanged)"
)


class PostgresWriter(Writer):
    """Each statement commits by itself, until `begin` opens a transaction.

    Use it inside `AsyncConnection.run_sync`, where a plain function can wait for the driver.
    """

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self._has_begun = False
        self.may_have_committed = False
        self._adapter = cast(AdaptedConnection, connection.connection.dbapi_connection)

    def perform(self, work: Callable[[Writer], T]) -> T:
        try:
            result = work(self)
        except VersionConflict:
            if self._has_begun:
                self._execute("ROLLBACK")
            raise
        if self._has_begun:
            self.may_have_committed = True
            self._execute("COMMIT")
        return result

    def begin(self) -> sa.Connection:
        if not self._has_begun:
            assert not self.may_have_committed, "`begin` must come before any `send`"
            self._has_begun = True
            self._execute("BEGIN")
        return self.connection

    def look_up(self, how: Lookup, *values: Collection[Any]) -> Iterable[Sequence[Any]]:
        rows: list[Sequence[Any]] = self._adapter.run_async(
            lambda driver: driver.fetch(_select(how), *values)
        )
        return rows

    def send(self, writes: Writes) -> None:
        keys = sorted(writes.versions)
        versions = [writes.versions[key] for key in keys]
        kinds = tuple(sorted(writes.rows, key=id))  # Sorted, so that fewer statements differ.
        rows = [writes.rows[how] for how in kinds]
        statement, arguments = _change_all(kinds), (keys, versions, writes.notifications, *rows)
        is_connected = not self._adapter.driver_connection.is_closed()
        self.may_have_committed = is_connected and not self._has_begun
        if not self._adapter.run_async(lambda driver: driver.fetchval(statement, *arguments)):
            raise VersionConflict

    def _execute(self, statement: str) -> None:
        self._adapter.run_async(lambda driver: driver.execute(statement))


@cache
def _select(how: Lookup) -> str:
    wanted = " OR ".join(f"{name} = ANY(${at})" for at, name in enumerate(how.by, start=1))
    if how.locks:
        # Find the rows first: given only ORDER BY, the planner may read the column's whole index.
        first = how.by[0]
        found = f"SELECT {first} FROM {how.table} WHERE {wanted}"
        wanted = f"{first} = ANY(ARRAY({found})) ORDER BY {first} FOR UPDATE"
    return f"SELECT {', '.join(how.columns)} FROM {how.table} WHERE {wanted}"


@cache
def _change_all(kinds: tuple[Insert | Update, ...]) -> str:
    """A statement that writes only if the threads are unchanged, and returns whether they were."""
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
