"""A database that LangGraph wrote to, opened so that nothing can write through it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeAlias

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.base import SerializerProtocol

Row: TypeAlias = dict[str, Any]

_PAGE_ROWS = 200


class SourceError(Exception):
    """The source as a whole can't be read, as opposed to one of its threads."""


class Condition(NamedTuple):
    sql: str
    parameters: Sequence[Any] = ()


class SourceDatabase(ABC):
    """One connection, which any thread may use while no other does."""

    writes_table: str
    """Where the saver keeps what tasks wrote."""
    writes_column: str

    @abstractmethod
    def query(self, sql: str, *parameters: Any) -> list[Row]:
        """`?` stands for a parameter. It raises `SourceError`."""

    @abstractmethod
    def columns(self, table: str) -> set[str]:
        """Empty if there is no such table."""

    @abstractmethod
    def snapshot(
        self, serde: SerializerProtocol | None
    ) -> AbstractContextManager[BaseCheckpointSaver[Any]]:
        """LangGraph's saver. In the block, it and `query` see no change that others make."""

    @abstractmethod
    def close(self) -> None: ...

    def count(self, select: str, where: Condition) -> int:
        counting = f"SELECT count(*) AS total FROM ({select} WHERE {where.sql}) AS wanted"
        return int(self.query(counting, *where.parameters)[0]["total"])

    def scan(self, select: str, where: Condition, key: Sequence[str]) -> Iterator[Row]:
        """Rows in the order of a unique key. No lock or snapshot is held between two pages."""
        order, marks = ", ".join(key), ", ".join("?" * len(key))
        last: list[Any] = []
        while True:
            onward = f"AND ({order}) > ({marks})" if last else ""
            page = f"{select} WHERE ({where.sql}) {onward} ORDER BY {order} LIMIT {_PAGE_ROWS}"
            rows = self.query(page, *where.parameters, *last)
            yield from rows
            if len(rows) < _PAGE_ROWS:
                return
            last = [rows[-1][column] for column in key]
