"""How much room a database's tables and indexes take."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

_POSTGRES = """
    SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
    WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace
"""


def growth_of(url):
    """A function that says by how many bytes the database has grown since now."""
    empty = stored_bytes(url)
    return lambda: stored_bytes(url) - empty


def stored_bytes(url):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return database.execute(query).fetchone()[0]
    with ThreadPoolExecutor(1) as thread:  # The caller may be inside an event loop.
        return thread.submit(asyncio.run, _postgres_bytes(url)).result()


async def _postgres_bytes(url):
    import asyncpg

    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(_POSTGRES)
    finally:
        await connection.close()
