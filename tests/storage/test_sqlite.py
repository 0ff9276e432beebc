import asyncio
from threading import Event

import pytest
import sqlalchemy as sa

from stepwire_server.storage.database import Database


@pytest.fixture
async def database(tmp_path):
    opened = Database.open(f"sqlite:///{tmp_path}/stepwire.db")
    yield opened
    await opened.close()


async def test_commits_reach_the_disk(database):
    def settings(writer):
        names = ("journal_mode", "synchronous")
        return [writer.connection.scalar(sa.text(f"PRAGMA {name}")) for name in names]

    assert await database.write(settings) == ["wal", 2]


async def test_a_writer_cancelled_before_its_commit_leaves_nothing_locked(database):
    def create(name):
        statement = f"CREATE TABLE {name} (x)"
        return database.write(lambda writer: writer.begin().exec_driver_sql(statement))

    may_commit = Event()
    database._syncer.submit(may_commit.wait)
    cancelled = asyncio.create_task(create("first"))
    await asyncio.sleep(0)
    cancelled.cancel()
    await asyncio.wait([cancelled])
    may_commit.set()
    await create("second")
    names = await database.read(lambda connection: sa.inspect(connection).get_table_names())
    assert names == ["first", "second"]
