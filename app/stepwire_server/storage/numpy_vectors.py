"""Ranks items in the server's process. It suits any database, and vectors that are encrypted."""

from __future__ import annotations

import asyncio
import heapq
from collections.abc import Sequence
from functools import cache, partial
from operator import attrgetter

import sqlalchemy as sa

from stepwire_server.model import UNRANKED, Embedding, ItemPlace, ItemScan, StoredItem
from stepwire_server.storage.database import Database
from stepwire_server.storage.item_vectors import ItemVectors
from stepwire_server.storage.items import ItemSelect, by_name, if_at_most, parameters
from stepwire_server.storage.tables import item_details
from stepwire_server.storage.writer import Row
from stepwire_server.vectors import FLOAT, floats_of

_PAGE_ROWS = 512
_ROW_BYTES = 2**15
"""An item whose vectors take more is read by itself, so that a page's size is bounded."""

_VECTORS = sa.case((item_details.c.embedder == sa.bindparam("tag"), item_details.c.vectors))
_OF_ONE_ITEM = sa.select(_VECTORS).where(
    *(column == sa.bindparam(column.name) for column in item_details.primary_key)
)


class NumpyVectors(ItemVectors):
    form = "bytes"

    async def rank(self, database: Database, scan: ItemScan, query: Embedding) -> list[StoredItem]:
        """Only one page of vectors, and the nearest items so far, are in memory at a time."""
        assert query.vectors
        read = partial(_read_page, scan=scan, tag=self._tag(query.embedder), query=query.vectors)
        nearest: list[StoredItem] = []
        last: ItemPlace | None = None
        while True:
            page = await database.read(partial(read, after=last))
            following = (it for it in page if scan.after is None or it.place > scan.after)
            nearest = heapq.nsmallest(scan.limit, [*nearest, *following], attrgetter("place"))
            if len(page) < _PAGE_ROWS:
                return nearest
            last = page[-1].place
            await asyncio.sleep(0)  # SQLite's reads never suspend, and others must have turns.

    def _stored(self, vectors: bytes) -> Row:
        return {"vectors": vectors}


def _read_page(
    connection: sa.Connection, scan: ItemScan, tag: str, query: bytes, after: ItemPlace | None
) -> list[StoredItem]:
    """The next items by name, with their distances and without their values."""
    wanted = parameters(scan._replace(limit=_PAGE_ROWS, after=after)) | {"tag": tag}
    page = _page(has_prefix=bool(scan.prefix), has_start=bool(after))
    rows = connection.execute(page, wanted).all()

    def distance_of_large(path: str, key: str) -> float:
        name = {"owner": scan.owner, "namespace": path, "key": key, "tag": tag}
        return _distances(query, [connection.scalar(_OF_ONE_ITEM, name)])[0]

    distances = _distances(query, [row[-1] for row in rows])
    return [
        StoredItem._make((*fields, distance_of_large(*fields[:2]) if is_large else distance))
        for (*fields, is_large, _), distance in zip(rows, distances, strict=True)
    ]


def _distances(query: bytes, vectors: Sequence[bytes | None]) -> list[float]:
    """From the query to the nearest of each item's vectors."""
    import numpy as np  # It is slow to import, and most projects have no index.

    wanted = np.frombuffer(floats_of(query), FLOAT)
    floats = [floats_of(packed) if packed else b"" for packed in vectors]
    matrix = np.frombuffer(b"".join(floats), FLOAT).reshape(-1, len(wanted))
    item_of_row = np.repeat(
        np.arange(len(floats)), [len(it) // wanted.nbytes for it in floats] or 0
    )
    distances = np.full(len(floats), UNRANKED)
    # Unlike a matrix product, einsum starts no threads, and rounds a row alike in any page.
    np.minimum.at(distances, item_of_row, -np.einsum("ij,j->i", matrix, wanted).astype(float))
    found: list[float] = distances.tolist()
    return found


@cache
def _page(*, has_prefix: bool, has_start: bool) -> ItemSelect:
    is_large = sa.func.length(item_details.c.vectors) > _ROW_BYTES
    small = sa.case(
        (
            item_details.c.embedder == sa.bindparam("tag"),
            if_at_most(item_details.c.vectors, _ROW_BYTES),
        )
    )
    query = by_name(has_prefix=has_prefix, has_start=has_start, has_values=False)
    return query.add_columns(is_large, small)
