"""Keeps items' vectors, and finds the items that lack them.

An item's details name the embedder that made its vectors, and only vectors of the query's
embedder are compared with it. An item with another, or none, is *stale* until it is embedded again.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from operator import or_

import sqlalchemy as sa

from stepwire_server.model import Embedding, ItemScan, StoredItem
from stepwire_server.storage.database import Database
from stepwire_server.storage.items import (
    ARE_ITS_DETAILS,
    WITH_DETAILS,
    ItemSelect,
    by_name,
    parameters,
)
from stepwire_server.storage.tables import ITEM_VERSION, item_details, items
from stepwire_server.storage.writer import Row, Writer

_NO_VECTORS: Row = {"embedder": None, "vectors": None, "plain_vectors": None}

_REFUSED = " refused"
_EMBEDDER = sa.func.coalesce(item_details.c.embedder, "")
_OLD = [f"old_{name}" for name in ITEM_VERSION]
"""In an update, a parameter that is named after a column sets that column."""
_OF_VERSION = [item_details.c[name] == sa.bindparam(f"old_{name}") for name in ITEM_VERSION]
_DROP_OUTDATED = item_details.delete().where(*_OF_VERSION[:-1], ~sa.exists().where(ARE_ITS_DETAILS))
_ADD_MISSING = item_details.insert().from_select(
    ITEM_VERSION,
    sa.select(*(items.c[name] for name in ITEM_VERSION))
    .select_from(WITH_DETAILS)
    .where(*(items.c[name] == sa.bindparam(f"old_{name}") for name in ITEM_VERSION))
    .where(item_details.c.key.is_(None))
    .with_for_update(of=items)
    .suffix_with("ON CONFLICT DO NOTHING"),
)
_SET_VECTORS = item_details.update().where(*_OF_VERSION)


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
        embedded: Sequence[tuple[StoredItem, Embedding]],
    ) -> None:
        """An item that was put again meanwhile is left as it is."""
        versions = [
            dict(zip(_OLD, (owner, *item.name, item.updated_at), strict=True))
            for item, _ in embedded
        ]
        # An item that an earlier release has put gets its details first.
        connection.execute(_DROP_OUTDATED, versions)
        connection.execute(_ADD_MISSING, versions)
        vectors = (self.columns(embedding) for _, embedding in embedded)
        connection.execute(_SET_VECTORS, list(map(or_, versions, vectors)))

    def list_stale(
        self, connection: sa.Connection, scan: ItemScan, embedder: str, with_refused: bool
    ) -> list[StoredItem]:
        """In the order of their names."""
        tag = self._tag(embedder)
        tags = {"tag": tag, "passed_tag": tag if with_refused else tag + _REFUSED}
        query = _stale(has_prefix=bool(scan.prefix), has_start=scan.after is not None)
        rows = connection.execute(query, parameters(scan) | tags)
        return [StoredItem(*row) for row in rows]

    def owners_of_stale(self, connection: sa.Connection, embedder: str) -> list[str]:
        tag = self._tag(embedder)
        owners = sa.select(items.c.owner).select_from(WITH_DETAILS).distinct()
        return list(connection.scalars(owners.where(_EMBEDDER.not_in([tag]))))

    def _tag(self, embedder: str) -> str:
        return f"{embedder} {self.form}"


def erase_plain_vectors(writer: Writer) -> None:
    """A server with a key makes them again, and encrypts them."""
    are_plain = item_details.c.plain_vectors.is_not(None)
    writer.begin().execute(item_details.update().where(are_plain).values(_NO_VECTORS))


@cache
def _stale(*, has_prefix: bool, has_start: bool) -> ItemSelect:
    is_stale = _EMBEDDER.not_in([sa.bindparam("tag"), sa.bindparam("passed_tag")])
    return by_name(has_prefix=has_prefix, has_start=has_start).where(is_stale)
