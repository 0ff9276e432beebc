"""An outage waits, a slow query fails alone, and a bug is raised as it is."""

import asyncio
import logging
from contextlib import closing

import asyncpg
import pytest
from sqlalchemy.ext.asyncio import create_async_engine

from stepwire_server.errors import Unavailable
from stepwire_server.storage import postgres_pool
from stepwire_server.storage.failures import Rejected
from stepwire_server.storage.postgres import Postgres
from stepwire_server.storage.postgres_failures import translated
from stepwire_server.storage.storage import Storage
from tests.support.faulty_proxy import FaultyProxy


@pytest.fixture
def url(postgres):
    return postgres.create_database()


@pytest.fixture
async def open_storage():
    opened = []

    async def open_(url):
        opened.append(storage := Storage(url))
        await storage.open(shared=False)
        return storage

    yield open_
    for storage in opened:
        await storage.close()


def query(statement):
    return lambda connection: connection.exec_driver_sql(statement).scalar()


def change(storage, statement, thread=None):
    def apply(tx):
        return query(statement)(tx.connection())

    return asyncio.create_task(storage.committer.change(apply, thread, retry=True))


async def test_a_write_that_outlasts_our_own_limit_fails_alone(open_storage, url, monkeypatch):
    monkeypatch.setattr(Postgres, "_HURRIED_WRITE_SECONDS", 0.2)
    monkeypatch.setattr(Postgres, "_WRITE_SECONDS", 0.5)
    storage = await open_storage(url)
    slow = change(storage, "SELECT pg_sleep(600)", thread=1)
    its_next, other = (change(storage, "SELECT 1", thread) for thread in (1, 2))
    assert (await other, its_next.done()) == (1, False)
    assert await its_next == 1
    assert isinstance(slow.exception(), Rejected)


async def test_a_write_that_is_only_slow_is_given_more_time(open_storage, url, monkeypatch):
    monkeypatch.setattr(Postgres, "_HURRIED_WRITE_SECONDS", 0.1)
    assert await change(await open_storage(url), "SELECT 1 FROM pg_sleep(0.3)") == 1


async def test_a_write_that_always_loses_its_connection_fails(open_storage, url):
    with pytest.raises(Rejected):
        await change(await open_storage(url), "SELECT pg_terminate_backend(pg_backend_pid())")


async def test_a_write_waits_for_room_while_smaller_ones_go_on(open_storage, postgres, url):
    storage = await open_storage(url)
    postgres.sql(url, "CREATE TABLE room ()")
    check = "DO $$ BEGIN IF NOT EXISTS (TABLE room) THEN RAISE disk_full; END IF; END $$"

    def apply(tx):
        tx.connection().exec_driver_sql(check)

    large = asyncio.create_task(storage.committer.change(apply, 1, retry=True))
    while not storage.committer.lacks_room:
        assert await change(storage, "SELECT 1") == 1
    postgres.sql(url, "INSERT INTO room DEFAULT VALUES")
    await large
    assert not storage.committer.lacks_room


async def test_a_read_that_is_always_too_slow_fails(open_storage, url):
    storage = await open_storage(f"{url}?statement_timeout=300")
    with pytest.raises(Rejected):
        await storage.read(query("SELECT pg_sleep(600)"), retry=True)


async def test_a_misuse_of_the_driver_is_no_outage(open_storage, url):
    def misuse(tx):
        tx.connection().connection.dbapi_connection.run_async(lambda raw: raw.fetch("SELECT $1"))

    with pytest.raises(asyncpg.InterfaceError):
        await (await open_storage(url)).committer.change(misuse, None, retry=True)


async def test_a_forgotten_connection_is_replaced_before_use(
    open_storage, postgres, url, monkeypatch
):
    monkeypatch.setattr(postgres_pool, "_TRUSTED_IDLE_SECONDS", 0)
    monkeypatch.setattr(postgres_pool, "_PING_SECONDS", 0.5)
    with closing(FaultyProxy(postgres.port)) as proxy:
        database = (await open_storage(url.replace(str(postgres.port), str(proxy.port)))).database

        async def use():
            await database.write(lambda writer: query("SELECT 1")(writer.begin()))
            return await database.read(query("SHOW tcp_keepalives_idle"))

        await use()
        proxy.fall_silent()
        assert await use() == "20"


async def test_at_a_roles_limit_one_connection_does_for_all(open_storage, postgres, url, caplog):
    postgres.sql(url, "CREATE ROLE few LOGIN; GRANT ALL ON SCHEMA public TO few")
    storage = await open_storage(url.replace("stepwire@", "few@"))
    postgres.sql(url, "ALTER ROLE few CONNECTION LIMIT 2")  # The lock has one.
    await storage.read(query("SELECT 1"), retry=False)
    reads = (storage.read(query("SELECT 1 FROM pg_sleep(0.01)"), retry=False) for _ in range(20))
    with caplog.at_level(logging.WARNING):
        assert await asyncio.gather(change(storage, "SELECT 1"), *reads) == [1] * 21
    assert caplog.text.count('too many connections for role "few"') == 1


async def test_a_connection_that_is_cut_while_it_is_made_is_an_outage():
    async def cut_off(*_, **__):
        raise asyncpg.InternalClientError("another operation is in progress")

    engine = create_async_engine("postgresql+asyncpg://", async_creator=cut_off)
    with pytest.raises(Unavailable), translated():
        await engine.connect()
