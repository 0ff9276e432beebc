"""The database of a `PostgresSaver` or a `PostgresStore`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from psycopg.conninfo import make_conninfo
from psycopg.rows import dict_row

from stepwire_langgraph.sources.database import Row, SourceDatabase, SourceError


class PostgresSource(SourceDatabase):
    """Each transaction is read-only. The session has no state, so a pooler may be in between."""

    writes_table, writes_column = "checkpoint_writes", "blob"

    def __init__(self, keywords: Mapping[str, str]) -> None:
        try:
            self._connection = psycopg.Connection.connect(
                _conninfo(keywords), prepare_threshold=None, row_factory=dict_row
            )
        except psycopg.Error as error:
            raise SourceError(str(error)) from None
        self._connection.read_only = True
        self._connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ

    def query(self, sql: str, *parameters: Any) -> list[Row]:
        try:
            with self._connection.transaction():
                return self._connection.execute(sql.replace("?", "%s"), parameters).fetchall()
        except psycopg.Error as error:
            raise SourceError(str(error)) from error

    def columns(self, table: str) -> set[str]:
        listing = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(?)"
        return {row["attname"] for row in self.query(listing, table)}

    @contextmanager
    def snapshot(self, serde: SerializerProtocol | None) -> Iterator[PostgresSaver]:
        try:
            with self._connection.transaction():
                yield PostgresSaver(self._connection, serde=serde)
        except Exception as error:
            if self._connection.closed or isinstance(error, psycopg.errors.InsufficientPrivilege):
                raise SourceError(str(error)) from error
            raise

    def close(self) -> None:
        self._connection.close()


def _conninfo(keywords: Mapping[str, str]) -> str:
    """A keyword that libpq doesn't know is a setting for the server, such as `search_path`."""
    known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
    own = {name: value for name, value in keywords.items() if name in known}
    for name in sorted(keywords.keys() - known):
        setting = re.sub(r"[\\\s]", r"\\\g<0>", f"{name}={keywords[name]}")
        own["options"] = f"{own.get('options', '')} -c {setting}"
    return make_conninfo("", **own)
