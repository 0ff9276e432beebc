"""A connection that writes, and the rows that it is given."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, TypeAlias

import sqlalchemy as sa

Row: TypeAlias = dict[str, Any]


class Insert:
    """A way to add whole rows to a table. `on_conflict` is that clause, in SQL."""

    def __init__(self, table: sa.Table, on_conflict: str = "") -> None:
        self.table = table
        self.columns = list(table.c)
        self.on_conflict = on_conflict
        self.values_of = itemgetter(*table.c.keys())


class Update:
    """A way to change some columns of rows, which are found by their primary key."""

    def __init__(self, table: sa.Table, changed: Iterable[str]) -> None:
        self.table = table
        (self.key,) = table.primary_key
        self.changed = [table.c[name] for name in changed]
        self.columns = [*self.changed, self.key]
        self.values_of = itemgetter(*(column.name for column in self.columns))


@dataclass(slots=True)
class Writes:
    """What is written together, all or none."""

    rows: dict[Insert | Update, list[Row]] = field(default_factory=dict)
    versions: dict[int, int] = field(default_factory=dict)
    """The version that each of these threads must still have, by its key. They are locked."""
    news: Sequence[str] = ()
    """For those who listen to PostgreSQL, once the rows are committed."""

    def add(self, how: Insert | Update, rows: Iterable[Row]) -> None:
        for row in rows:
            self.rows.setdefault(how, []).append(row)

    def __bool__(self) -> bool:
        return bool(self.rows or self.versions or self.news)


class Outdated(Exception):
    """A thread has changed since it was read, so nothing was written."""


class Writer(ABC):
    """Work that is one `send` needs no `begin`, and then costs a single round trip."""

    connection: sa.Connection
    """For reading. To write with it, or to keep a lock, `begin` first."""

    @abstractmethod
    def begin(self) -> sa.Connection:
        """Make all that follows one transaction, if it isn't one already."""

    @abstractmethod
    def send(self, writes: Writes) -> None:
        """Raises `Outdated` if a thread's version is not the one given."""

    @abstractmethod
    def outwait_others(self) -> None:
        """Wait for every write to a thread that is under way, even one whose sender is gone."""
