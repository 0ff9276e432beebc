"""The ways in which a PostgreSQL database may be set up: versions, schemas, roles and defaults."""

import asyncio
from contextlib import AsyncExitStack, closing

import asyncpg
import pytest

from stepwire_server.dispatch.cluster.notifications import Notification, listen
from stepwire_server.errors import DatabaseInUse, StartupError
from stepwire_server.storage import postgres_lock, postgres_sessions
from stepwire_server.storage.database import Database
from stepwire_server.storage.storage import Storage
from tests.support.faulty_proxy import FaultyProxy
from tests.support.server import until

RELEASED_LOCK = 0x53746570_00000001
REACHABLE = """SELECT count(*) FROM pg_class WHERE relkind IN ('r', 'S') AND relname LIKE '{}%'
    AND has_table_privilege('anon', oid, 'SELECT, INSERT, UPDATE, DELETE')"""


@pytest.fixture
def url(postgres):
    return postgres.create_database()


@pytest.fixture
async def open_storage():
    async with AsyncExitStack() as opened:

        async def open_(*urls):
            storage = Storage(*urls)
            await storage.open(shared=False)
            opened.push_async_callback(storage.close)
            return storage

        yield open_


async def test_an_old_version_is_refused(open_storage, url, monkeypatch):
    monkeypatch.setattr(postgres_sessions, "LOWEST_VERSION", 99)
    with pytest.raises(StartupError, match="needs 99 or later"):
        await open_storage(url)


async def test_a_database_that_cannot_hold_every_name_is_refused(open_storage, postgres, url):
    postgres.sql(url, "CREATE DATABASE latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    with pytest.raises(StartupError, match="encoding LATIN1"):
        await open_storage(postgres.url("latin"))


async def test_the_default_isolation_does_not_apply(open_storage, url):
    database = (await open_storage(f"{url}?default_transaction_isolation=serializable")).database

    def isolation(connection):
        return connection.exec_driver_sql("SHOW transaction_isolation").scalar()

    assert await database.read(isolation) == "read committed"
    assert await database.write(lambda writer: isolation(writer.begin())) == "read committed"


@pytest.mark.parametrize(
    "query", ["options=-csearch_path%3D%22Staging%22,public", "schema=Staging"]
)
async def test_each_schema_has_its_own_tables_and_lock(open_storage, postgres, url, query):
    postgres.sql(url, 'CREATE SCHEMA "Staging"')
    await open_storage(url)
    await open_storage(f"{url}?{query}")
    assert postgres.sql(url, 'SELECT count(*) FROM "Staging".stepwire_version') == "1"
    second = Database.open(f"{url}?{query}")
    assert not await second.lock()
    await second.close()


@pytest.mark.parametrize("path", ["missing", "missing,public"])
async def test_a_missing_schema_is_refused(open_storage, url, path):
    with pytest.raises(StartupError, match="first schema is missing"):
        await open_storage(f"{url}?search_path={path}")


async def test_supabases_search_path_is_accepted(open_storage, postgres, url):
    name = url.rpartition("/")[2]
    postgres.sql(url, rf'ALTER DATABASE {name} SET search_path = "\$user", public')
    await open_storage(url)
    assert postgres.sql(url, "SELECT count(*) FROM public.stepwire_version") == "1"


async def test_two_urls_must_lead_to_one_schema(open_storage, postgres, url):
    postgres.sql(url, "CREATE SCHEMA staging")
    with pytest.raises(StartupError, match="the direct one to public"):
        await open_storage(f"{url}?schema=staging", url)


async def test_a_schema_hears_only_its_own_notifications(open_storage, postgres, url):
    postgres.sql(url, "CREATE SCHEMA staging")
    public, staging = await open_storage(url), await open_storage(f"{url}?schema=staging")
    heard, listening = asyncio.Queue(), asyncio.Event()
    listener = asyncio.create_task(listen(staging.database, heard.put_nowait, listening.set))
    await listening.wait()
    for storage, sender in ((public, "public"), (staging, "staging")):
        payloads = Notification(sender, has_jobs=True).encoded()
        await storage.committer.change(lambda tx, payloads=payloads: tx.announce(payloads), None)
    assert (await heard.get()).sender == "staging"
    listener.cancel()
    await asyncio.wait([listener])


async def test_this_release_and_earlier_ones_exclude_each_other(open_storage, postgres, url):
    earlier = await asyncpg.connect(url)
    await earlier.execute(f"SELECT pg_advisory_lock({RELEASED_LOCK})")
    with pytest.raises(DatabaseInUse):
        await open_storage(url)
    await earlier.close()
    await open_storage(url)
    assert postgres.sql(url, f"SELECT pg_try_advisory_lock({RELEASED_LOCK})") == "f"


async def test_the_lock_lasts_as_long_as_its_holder_is_heard(postgres, url, monkeypatch):
    monkeypatch.setattr(postgres_lock, "_SILENCE_SECONDS", 1)
    monkeypatch.setattr(postgres_lock, "_HEARTBEAT_SECONDS", 0.1)
    outlasted = """SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE locktype = 'advisory' AND datname = current_database()
        AND backend_start < now() - interval '1.5 s'"""
    with closing(FaultyProxy(postgres.port)) as proxy:
        dying = Database.open(url.replace(str(postgres.port), str(proxy.port)))
        assert await dying.lock()
        await asyncio.to_thread(until, lambda: postgres.sql(url, outlasted) == "1")
        proxy.fall_silent()
        free = f"SELECT pg_try_advisory_lock({RELEASED_LOCK})"
        await asyncio.to_thread(until, lambda: postgres.sql(url, free) == "t")
        await dying.close()


async def test_only_our_role_can_reach_our_tables(open_storage, postgres, url):
    postgres.sql(
        url,
        """CREATE ROLE anon;
        ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO anon;
        ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON SEQUENCES TO anon;
        CREATE TABLE notes ()""",
    )
    await (await open_storage(url)).close()
    assert postgres.sql(url, REACHABLE.format("stepwire")) == "0"

    postgres.sql(url, "GRANT ALL ON ALL TABLES IN SCHEMA public TO anon, PUBLIC")
    await open_storage(url)
    assert [postgres.sql(url, REACHABLE.format(name)) for name in ("stepwire", "notes")] == [
        "0",
        "1",
    ]
