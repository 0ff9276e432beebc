"""A connection that writes, and the statements that nearly every transaction is made of.

Each database spells those in its own way, and hands them straight to its driver.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import sqlalchemy as sa

Row: TypeAlias = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Lookup:
    """Finds the rows that have one of some values in one of the columns `by`."""

    table: str
    columns: Sequence[str]
    by: Sequence[str]
    locks: bool = False
    """In the order of the first of those, so that two servers can't deadlock."""


@dataclass(frozen=True, eq=False)
class Insert:
    table: str
    columns: Sequence[str]
    on_conflict: str = ""
    """That clause, in SQL."""

    @staticmethod
    def into(table: sa.Table, on_conflict: str = "") -> Insert:
        return Insert(table.name, table.c.keys(), on_conflict)


@dataclass(frozen=True, eq=False)
class Update:
    table: str
    columns: Sequence[str]
    key: str


@dataclass(slots=True)
class Writes:
    """What is written together, all or none."""

    rows: dict[Insert | Update, list[Row]] = field(default_factory=dict)
    versions: dict[int, int] = field(default_factory=dict)
    """The version that each of these threads must still have, by its key. They are locked."""
    notifications: Sequence[str] = ()
    """For those who listen to PostgreSQL, once the rows are committed."""

    def add(self, how: Insert | Update, rows: Iterable[Row]) -> None:
        for row in rows:
            self.rows.setdefault(how, []).append(row)

    def __bool__(self) -> bool:
        return bool(self.rows or self.versions or self.notifications)


class VersionConflict(Exception):
    """A thread has changed since it was read, so nothing was written."""


class Writer(ABC):
    """Work that is one `send` needs no `begin`, and then costs a single round trip."""

    connection: sa.Connection
    """For reading. To write with it, or to keep a lock, `begin` first."""

    @abstractmethod
    def begin(self) -> sa.Connection:
        """Make all that follows one transaction, if it isn't one already."""

    @abstractmethod
    def look_up(self, how: Lookup, *values: Collection[Any]) -> Iterable[Sequence[Any]]:
        """Given the values for each of its columns `by`."""

    @abstractmethod
    def send(self, writes: Writes) -> None:
        """Raises `VersionConflict` if a thread's version is not the one given."""
