"""Ranks items inside PostgreSQL, with the extension pgvector.

Vectors are kept as arrays of floats and cast for each search. So the schema doesn't depend on the
extension or on the vectors' length, and a dump restores where the extension is missing.
"""

from __future__ import annotations

import logging
from functools import cache

import sqlalchemy as sa

from stepwire_server.model import UNRANKED, Embedding, ItemScan, StoredItem
from stepwire_server.storage.database import Database
from stepwire_server.storage.item_vectors import ItemVectors
from stepwire_server.storage.items import ItemSelect, by_place, parameters
from stepwire_server.storage.writer import Row, Writer
from stepwire_server.vectors import unpack_floats

log = logging.getLogger(__name__)

_IS_AVAILABLE = sa.text("SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'")
_SCHEMA = sa.text("""
    SELECT extnamespace::regnamespace::text FROM pg_extension
    WHERE extname = 'vector' AND has_schema_privilege(extnamespace, 'USAGE')
""")
# The role may lack the right, or a cluster's other member may come first.
_CREATE = """
    DO $$ BEGIN CREATE EXTENSION IF NOT EXISTS vector;
    EXCEPTION WHEN OTHERS THEN NULL; END $$
"""
_DISTANCE = """coalesce((
    SELECT min(
        CAST(plain_vectors[start : start + :dims - 1] AS {schema}.vector)
        OPERATOR({schema}.<#>) (SELECT CAST(CAST(:query AS real[]) AS {schema}.vector))
    )
    FROM generate_series(1, cardinality(plain_vectors), :dims) AS start
    WHERE embedder = :tag
), {unranked})"""


class PgVectors(ItemVectors):
    form = "array"

    def __init__(self, schema: str) -> None:
        self._schema = schema

    async def rank(self, database: Database, scan: ItemScan, query: Embedding) -> list[StoredItem]:
        assert query.vectors
        floats = unpack_floats(query.vectors)
        wanted = {"query": floats, "dims": len(floats), "tag": self._tag(query.embedder)}
        ranked = _ranked(self._schema, has_prefix=bool(scan.prefix), has_start=bool(scan.after))
        rows = await database.read(lambda it: it.execute(ranked, parameters(scan) | wanted).all())
        return [StoredItem(*row) for row in rows]

    def _stored(self, vectors: bytes) -> Row:
        return {"plain_vectors": unpack_floats(vectors)}


async def find_pgvector(database: Database) -> PgVectors | None:
    """The extension is created if the server has it, and this role may."""
    if not await database.read(_is_available):
        return None
    if not (schema := await database.read(_find_schema)):
        await database.write(_create)
        schema = await database.read(_find_schema)
    if not schema:
        log.info("To rank searches inside PostgreSQL, have its owner run CREATE EXTENSION vector.")
    return PgVectors(schema) if schema else None


def _is_available(connection: sa.Connection) -> bool:
    return connection.dialect.name == "postgresql" and bool(connection.scalar(_IS_AVAILABLE))


def _find_schema(connection: sa.Connection) -> str | None:
    schema: str | None = connection.scalar(_SCHEMA)
    return schema


def _create(writer: Writer) -> None:
    writer.begin().exec_driver_sql(_CREATE)


@cache
def _ranked(schema: str, *, has_prefix: bool, has_start: bool) -> ItemSelect:
    distance = sa.text(_DISTANCE.format(schema=schema, unranked=UNRANKED))
    labelled = sa.type_coerce(distance, sa.Double).label("distance")
    return by_place(labelled, has_prefix=has_prefix, has_start=has_start)
