"""Writes to PostgreSQL: every table in one statement, which is given an array of rows for each."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from typing import Any, TypeVar, cast

import asyncpg
import sqlalchemy as sa
from sqlalchemy.engine import AdaptedConnection

from stepwire_server.storage.postgres_schema import NOTIFY_CHANNEL
from stepwire_server.storage.tables import threads
from stepwire_server.storage.writer import Insert, Lookup, Update, VersionConflict, Writer, Writes

T = TypeVar("T")

# Planning a write costs more than running it, so its first plan is kept. That plan must not scan a
# table, which may be small now and large later.
PLANNER_SETTINGS = {"plan_cache_mode": "force_generic_plan", "enable_seqscan": "off", "jit": "off"}

# It holds for one transaction, so it works behind a pooler. It is shorter than any limit on the
# statement, or a wait for another's lock would pass for a slow write.
_LIMIT_LOCK_WAITS = """set_config('lock_timeout', least({milliseconds:.0f},
    nullif(date_part('epoch', current_setting('statement_timeout')::interval), 0) * 500
)::int::text, true)"""

# Threads are locked in the order of their keys, as by a `Lookup`, so that writers can't deadlock.
_UNCHANGED = f"""
    SELECT ARRAY(SELECT version FROM {threads.name} WHERE key = ANY($1) ORDER BY key FOR UPDATE)
        = $2::bigint[]
"""
_ANNOUNCE = (
    f"SELECT count(pg_notify({NOTIFY_CHANNEL}, payload)) FROM unnest($3::text[]) AS payload "
    "WHERE (TABLE unchanged)"
)


class PostgresWriter(Writer):
    """Each statement commits by itself, until `begin` opens a transaction.

    Use it inside `AsyncConnection.run_sync`, where a plain function can wait for the driver.
    It waits `lock_seconds` for each lock, or with 0 for as long as it takes.
    """

    def __init__(self, connection: sa.Connection, lock_seconds: float) -> None:
        self.connection = connection
        self._lock_seconds = lock_seconds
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
            limit = _limit_lock_waits(self._lock_seconds)
            self._execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT {limit}")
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
        statement = _change_all(kinds, self._lock_seconds)
        arguments = (keys, versions, writes.notifications, *rows)
        is_connected = not self._adapter.driver_connection.is_closed()
        self.may_have_committed = is_connected and not self._has_begun
        try:
            is_written = self._adapter.run_async(
                lambda driver: driver.fetchval(statement, *arguments)
            )
        except asyncpg.SerializationError:  # Behind a pooler, the default isolation may be higher.
            is_written = False
        if not is_written:
            raise VersionConflict

    def _execute(self, statement: str) -> None:
        self._adapter.run_async(lambda driver: driver.execute(statement))


@cache
def _limit_lock_waits(seconds: float) -> str:
    return _LIMIT_LOCK_WAITS.format(milliseconds=seconds * 1000)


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
def _change_all(kinds: tuple[Insert | Update, ...], lock_seconds: float) -> str:
    """A statement that writes only if the threads are unchanged, and returns whether they were."""
    parts = "".join(f", part_{at} AS ({_change(how, at)})" for at, how in enumerate(kinds, start=4))
    unchanged = f"{_UNCHANGED} FROM {_limit_lock_waits(lock_seconds)}"
    return f"WITH unchanged AS ({unchanged}){parts} SELECT *, ({_ANNOUNCE}) FROM unchanged"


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
