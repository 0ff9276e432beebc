"""Writes to SQLite, whose transaction has the whole database to itself from the start."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any, cast

import sqlalchemy as sa

from stepwire_server.storage.tables import threads
from stepwire_server.storage.writer import Insert, Lookup, Update, VersionConflict, Writer, Writes

_VERSION = f"SELECT version FROM {threads.name} WHERE key = ?"


class SqliteWriter(Writer):
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.driver = cast(sqlite3.Connection, connection.connection.driver_connection)

    def begin(self) -> sa.Connection:
        return self.connection

    def look_up(self, how: Lookup, *values: Collection[Any]) -> Iterable[Sequence[Any]]:
        arrays = [json.dumps(list(wanted)) for wanted in values]
        return self.driver.execute(_select(how), arrays).fetchall()

    def send(self, writes: Writes) -> None:
        for key, version in writes.versions.items():
            if self.driver.execute(_VERSION, (key,)).fetchall() != [(version,)]:
                raise VersionConflict
        for how, rows in writes.rows.items():
            self.driver.executemany(_change(how), rows)


@cache
def _select(how: Lookup) -> str:
    wanted = " OR ".join(f"{name} IN (SELECT value FROM json_each(?))" for name in how.by)
    return f"SELECT {', '.join(how.columns)} FROM {how.table} WHERE {wanted}"


@cache
def _change(how: Insert | Update) -> str:
    if isinstance(how, Insert):
        names, values = ", ".join(how.columns), ", ".join(f":{name}" for name in how.columns)
        return f"INSERT INTO {how.table} ({names}) VALUES ({values}) {how.on_conflict}"
    changes = ", ".join(f"{name} = :{name}" for name in how.columns)
    return f"UPDATE {how.table} SET {changes} WHERE {how.key} = :{how.key}"
