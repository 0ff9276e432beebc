"""How much room a database's tables and indexes take."""

import asyncio
import sqlite3
from contextlib import closing

_POSTGRES = """
    SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
    WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace
"""


def stored_bytes(url):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return database.execute(query).fetchone()[0]
    return asyncio.run(_postgres_bytes(url))


async def _postgres_bytes(url):
    import asyncpg

    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(_POSTGRES)
    finally:
        await connection.close()
