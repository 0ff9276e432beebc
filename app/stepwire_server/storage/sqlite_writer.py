"""Writes to SQLite, whose transaction has the whole database to itself from the start."""

from __future__ import annotations

import sqlite3
from functools import cache
from typing import cast

import sqlalchemy as sa

from stepwire_server.storage.tables import threads
from stepwire_server.storage.writer import Insert, Outdated, Update, Writer, Writes

_VERSION = f"SELECT version FROM {threads.name} WHERE key = ?"


class SqliteWriter(Writer):
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.driver = cast(sqlite3.Connection, connection.connection.driver_connection)

    def begin(self) -> sa.Connection:
        return self.connection

    def send(self, writes: Writes) -> None:
        for key, version in writes.versions.items():
            if self.driver.execute(_VERSION, (key,)).fetchall() != [(version,)]:
                raise Outdated
        for how, rows in writes.rows.items():
            self.driver.executemany(_statement(how), map(how.values_of, rows))

    def outwait_others(self) -> None:
        pass


@cache
def _statement(how: Insert | Update) -> str:
    if isinstance(how, Insert):
        names = [own.name for own in how.columns]
        values = f"({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
        return f"INSERT INTO {how.table.name} {values} {how.on_conflict}"
    changes = ", ".join(f"{own.name} = ?" for own in how.changed)
    return f"UPDATE {how.table.name} SET {changes} WHERE {how.key.name} = ?"
