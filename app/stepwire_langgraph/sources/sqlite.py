"""The file of a `SqliteSaver` or a `SqliteStore`."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.sqlite import SqliteSaver

from stepwire_langgraph.sources.database import Row, SourceDatabase, SourceError


class SqliteSource(SourceDatabase):
    writes_table, writes_column = "writes", "value"

    def __init__(self, file: Path) -> None:
        if not file.is_file():
            raise SourceError("There is no such file.")
        uri = f"{file.resolve().as_uri()}?mode=ro"
        with _as_source_error():
            self._connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
        self._connection.set_authorizer(_keep_journal_mode)

    def query(self, sql: str, *parameters: Any) -> list[Row]:
        with _as_source_error():
            cursor = self._connection.execute(sql, parameters)
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor]

    def columns(self, table: str) -> set[str]:
        return {row["name"] for row in self.query("SELECT name FROM pragma_table_info(?)", table)}

    @contextmanager
    def snapshot(self, serde: SerializerProtocol | None) -> Iterator[SqliteSaver]:
        saver = SqliteSaver(self._connection, serde=serde)
        with _as_source_error():
            saver.setup()  # Its first read would call this, which ends any transaction.
            self._connection.execute("BEGIN")
        try:
            yield saver
        finally:
            self._connection.rollback()

    def close(self) -> None:
        self._connection.close()


def _keep_journal_mode(action: int, name: str | None, *_: str | None) -> int:
    """A saver's `setup()` asks for WAL mode, which fails on a read-only copy that isn't in it."""
    is_switch = action == sqlite3.SQLITE_PRAGMA and name == "journal_mode"
    return sqlite3.SQLITE_IGNORE if is_switch else sqlite3.SQLITE_OK


@contextmanager
def _as_source_error() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise SourceError(str(error)) from error
