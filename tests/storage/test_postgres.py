import asyncio

import pytest
import sqlalchemy as sa

from stepwire_server.storage.database import Database

MORE_THAN_A_POOL = 5


@pytest.fixture
async def database(postgres):
    url = postgres.create_database()
    postgres.sql(url, "CREATE TABLE notes (text text PRIMARY KEY)")
    opened = Database.open(url)
    yield opened
    await opened.close()


async def cancel_midway(call):
    """`call` is given a function that keeps a connection waiting for the database."""
    waiting = asyncio.Event()

    def stall(connection):
        waiting.set()
        connection.exec_driver_sql("SELECT pg_sleep(600)")

    task = asyncio.create_task(call(stall))
    await waiting.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def add_note(writer):
    writer.begin().exec_driver_sql("INSERT INTO notes VALUES ('only')")


def read_notes(connection):
    return connection.scalars(sa.text("SELECT text FROM notes")).all()


async def test_cancelled_reads_give_their_connections_back(database):
    for _ in range(MORE_THAN_A_POOL):
        await cancel_midway(database.read)
    assert await database.read(read_notes) == []


async def test_cancelled_writes_are_undone_and_give_their_connections_back(database):
    def write(stall):
        def work(writer):
            add_note(writer)
            stall(writer.connection)

        return database.write(work)

    for _ in range(MORE_THAN_A_POOL):
        await cancel_midway(write)
    assert await database.read(read_notes) == []
    await database.write(add_note)
    assert await database.read(read_notes) == ["only"]
