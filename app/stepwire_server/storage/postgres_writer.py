"""Writes to PostgreSQL: the rows of every table in one statement, with an array for each column."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from typing import Any, TypeVar

import asyncpg
import sqlalchemy as sa
from sqlalchemy.util import await_

from stepwire_server.storage.tables import threads
from stepwire_server.storage.writer import Insert, Outdated, Update, Writer, Writes

T = TypeVar("T")

NEWS_CHANNEL = "stepwire_news"

# Planning such a statement costs more than running it, so its first plan is kept. That must still
# suit a table that has grown since.
PLANNER_SETTINGS = (
    "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off"
)

_ARRAYS = {int: "bigint[]", str: "text[]", bytes: "bytea[]", bool: "boolean[]"}
# Always in one order, so that two servers can't each hold what the other needs.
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
        except Outdated:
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

    def send(self, writes: Writes) -> None:
        keys = sorted(writes.versions)
        arguments: list[Any] = [keys, [writes.versions[key] for key in keys], writes.news]
        kinds = tuple(sorted(writes.rows, key=id))
        for how in kinds:
            arguments += zip(*map(how.values_of, writes.rows[how]), strict=True)
        self.may_have_committed = not self._has_begun and not self._driver.is_closed()
        if not await_(self._driver.fetchval(_statement(kinds), *arguments)):
            raise Outdated

    def outwait_others(self) -> None:
        self.begin().exec_driver_sql(f"LOCK {threads.name} IN EXCLUSIVE MODE")


@cache
def _statement(kinds: tuple[Insert | Update, ...]) -> str:
    """It says whether the threads were unchanged, and does nothing unless they were."""
    numbers = count(4)
    parts = "".join(f", part_{at} AS ({_part(how, numbers)})" for at, how in enumerate(kinds))
    return f"WITH unchanged AS ({_UNCHANGED}){parts} SELECT *, ({_ANNOUNCE}) FROM unchanged"


def _part(how: Insert | Update, numbers: Iterator[int]) -> str:
    arrays = {own.name: f"${next(numbers)}::{_ARRAYS[own.type.python_type]}" for own in how.columns}
    columns = ", ".join(f"unnest({array}) AS {name}" for name, array in arrays.items())
    rows = f"SELECT {columns} WHERE (TABLE unchanged)"
    if isinstance(how, Insert):
        return f"INSERT INTO {how.table.name} ({', '.join(arrays)}) {rows} {how.on_conflict}"
    key = how.key.name
    changes = ", ".join(f"{own.name} = new.{own.name}" for own in how.changed)
    # The second condition keeps any kind of join from reading the whole table.
    return (
        f"UPDATE {how.table.name} AS old SET {changes} FROM ({rows}) AS new "
        f"WHERE old.{key} = new.{key} AND old.{key} = ANY({arrays[key]})"
    )
