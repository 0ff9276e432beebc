import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from stepwire_server.errors import StartupError
from stepwire_server.storage import tables
from stepwire_server.storage.database import Database
from stepwire_server.storage.migrate import VERSION_TABLE, migrate
from stepwire_server.storage.postgres import Postgres

# Makes the first change of schema last 1.5 s, and notes the settings that it ran with.
SLOW_FIRST_CHANGE = """
    CREATE TABLE seen (settings text);
    CREATE FUNCTION slow() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
        IF NOT EXISTS (TABLE seen) THEN
            INSERT INTO seen VALUES
                (current_setting('enable_seqscan') || ' ' || current_setting('plan_cache_mode'));
            PERFORM pg_sleep(1.5);
        END IF;
    END $$;
    CREATE EVENT TRIGGER slow ON ddl_command_start EXECUTE FUNCTION slow();
"""


@pytest.fixture
async def database(new_database):
    opened = Database.open(new_database())
    yield opened
    await opened.close()


async def test_the_migrations_make_the_tables_that_the_code_declares(database):
    def differences(connection):
        options = {
            "version_table": VERSION_TABLE,
            "include_name": lambda name, kind, _: kind != "table" or "pgqueuer" not in name,
        }
        return compare_metadata(
            MigrationContext.configure(connection, opts=options), tables.metadata
        )

    assert await migrate(database)
    assert await database.read(differences) == []
    assert not await migrate(database)


async def test_a_database_from_a_newer_version_is_refused(database):
    await migrate(database)
    newer = sa.text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    await database.write(lambda writer: writer.begin().execute(newer))
    with pytest.raises(StartupError, match="newer Stepwire"):
        await migrate(database)


async def test_migrations_have_no_time_limit_and_the_default_planner(postgres, monkeypatch):
    url = postgres.create_database()
    postgres.sql(url, SLOW_FIRST_CHANGE)
    postgres.sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET statement_timeout = '1s'")
    monkeypatch.setattr(Postgres, "_WRITE_SECONDS", 1)
    database = Database.open(url)
    try:
        assert await migrate(database)
    finally:
        await database.close()
    assert postgres.sql(url, "TABLE seen") == "on auto"


@pytest.mark.parametrize("url", ["mysql://host/db", "sqlite://", "stepwire.db"])
def test_other_urls_are_refused(url):
    with pytest.raises(StartupError, match="must be sqlite:///"):
        Database.open(url)
