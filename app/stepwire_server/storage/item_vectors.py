"""Keeps items' vectors, and finds the items that lack them.

An item's row names the embedder that made its vectors, and only vectors of the query's embedder are
compared with it. A row that names another, or none, is *stale* until it is embedded again.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cache
from typing import Any

import sqlalchemy as sa

from stepwire_server.model import Embedding, ItemScan, StoredItem
from stepwire_server.storage.database import Database
from stepwire_server.storage.items import ItemSelect, by_name, parameters
from stepwire_server.storage.tables import items
from stepwire_server.storage.writer import Row, Writer

_NO_VECTORS: Row = {"embedder": None, "vectors": None, "plain_vectors": None}

_REFUSED = " refused"
_IF_UNCHANGED = items.update().where(
    *(
        column == sa.bindparam(f"old_{column.name}")
        for column in (*items.primary_key, items.c.updated_at)
    )
)


class ItemVectors(ABC):
    """A subclass keeps vectors in the form that it ranks. Those in another form count as stale."""

    form: str

    @abstractmethod
    async def rank(self, database: Database, scan: ItemScan, query: Embedding) -> list[StoredItem]:
        """The nearest first, and then those without a vector. The ranking is exact."""

    @abstractmethod
    def _stored(self, vectors: bytes) -> Row: ...

    def columns(self, embedding: Embedding | None) -> Row:
        """Those of an item's row that hold its vectors."""
        if embedding is None:
            return _NO_VECTORS
        stored = self._stored(embedding.vectors) if embedding.vectors else {}
        tag = self._tag(embedding.embedder) + _REFUSED * embedding.was_refused
        return _NO_VECTORS | stored | {"embedder": tag}

    def save(
        self,
        connection: sa.Connection,
        owner: str,
        embedded: Iterable[tuple[StoredItem, Embedding]],
    ) -> None:
        """An item that was put again meanwhile is left as it is."""
        rows = [
            self.columns(embedding)
            | {"old_owner": owner, "old_namespace": item.path, "old_key": item.key}
            | {"old_updated_at": item.updated_at}
            for item, embedding in embedded
        ]
        connection.execute(_IF_UNCHANGED, rows)

    def list_stale(
        self, connection: sa.Connection, scan: ItemScan, embedder: str, with_refused: bool
    ) -> list[StoredItem]:
        """In the order of their names."""
        tag = self._tag(embedder)
        tags = {"first_tag": tag, "last_tag": tag if with_refused else tag + _REFUSED}
        query = _stale(has_prefix=bool(scan.prefix), has_start=scan.after is not None)
        rows = connection.execute(query, parameters(scan) | tags)
        return [StoredItem(*row) for row in rows]

    def owners_of_stale(self, connection: sa.Connection, embedder: str) -> list[str]:
        tag = self._tag(embedder)
        # A union, so that each part uses the index and an up-to-date table is not read.
        owners = sa.union(*(sa.select(items.c.owner).where(part) for part in _differs(tag, tag)))
        return list(connection.scalars(owners))

    def _tag(self, embedder: str) -> str:
        return f"{embedder} {self.form}"


def erase_plain_vectors(writer: Writer) -> None:
    """A server with a key makes them again, and encrypts them."""
    are_plain = items.c.plain_vectors.is_not(None)
    writer.begin().execute(items.update().where(are_plain).values(_NO_VECTORS))


def _differs(first: Any, last: Any) -> list[sa.ColumnElement[bool]]:
    tag = items.c.embedder
    return [tag.is_(None), tag < first, tag > last]


@cache
def _stale(*, has_prefix: bool, has_start: bool) -> ItemSelect:
    is_stale = sa.or_(*_differs(sa.bindparam("first_tag"), sa.bindparam("last_tag")))
    return by_name(has_prefix=has_prefix, has_start=has_start).where(is_stale)
