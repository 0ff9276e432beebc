"""URLs as psql takes them, and as providers hand them out."""

import ssl
from urllib.parse import parse_qsl, urlsplit

import pytest

from stepwire_server.errors import StartupError
from stepwire_server.storage.database import Database
from stepwire_server.storage.postgres_url import PostgresUrl
from tests.support.ports import free_port


def keywords(url):
    [arguments] = PostgresUrl(url).connect_arguments()
    return dict(parse_qsl(urlsplit(arguments["dsn"]).query))


@pytest.mark.parametrize(
    "url",
    [
        "postgres://stepwire@127.0.0.1:{closed},127.0.0.1:{port}/postgres",
        "postgresql+asyncpg://stepwire@127.0.0.1:{port}/postgres?ssl=false",
        "postgresql://stepwire@localhost:{port}/postgres?hostaddr=127.0.0.1&require_auth=none",
        "postgresql:///postgres?host=127.0.0.1,127.0.0.1&port={closed},{port}&user=stepwire",
        "postgresql://stepwire@127.0.0.1:{port}/postgres?supa=base-pooler.x&schema=public",
        "postgresql://stepwire:a@b@127.0.0.1:{port}/postgres?pgbouncer=true&connection_limit=1",
    ],
)
async def test_it_connects(postgres, url):
    database = Database.open(url.format(port=postgres.port, closed=free_port()))
    assert await database.read(lambda connection: connection.exec_driver_sql("SELECT 1").scalar())
    await database.close()


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgresql://@localhost:5433/db?host=/socket", {"host": "/socket", "port": "5433"}),
        ("postgresql://%2Fsocket/db", {"host": "/socket", "dbname": "db"}),
        ("postgresql://[::1]:5433", {"host": "[::1]", "port": "5433"}),
        ("postgresql://name?hostaddr=::1", {"host": "[::1]"}),
        ("postgresql://name?hostaddr=::1&sslmode=verify-full", {"host": "name"}),
        ("postgresql://host?ssl=true", {"sslmode": "require"}),
        ("postgresql://host?ssl=require", {"sslmode": "require"}),
        ("postgresql://me@server:a%40b@host", {"user": "me@server", "password": "a@b"}),
        ("postgresql://me:a/b?c=#d@host/db", {"password": "a/b?c=#d", "host": "host"}),
        ("postgresql://host:1/db?password=a+b@c", {"password": "a+b@c", "host": "host"}),
        ("postgresql://host?options=-c+a%3Db", {"options": "-c a=b"}),
    ],
)
def test_what_the_driver_is_given(url, expected):
    assert keywords(url).items() >= expected.items()


def test_the_systems_certificates_are_checked_in_full():
    [arguments] = PostgresUrl("postgresql://host/db?sslrootcert=system").connect_arguments()
    context = arguments["ssl"]
    assert (context.check_hostname, context.verify_mode) == (True, ssl.CERT_REQUIRED)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:XX@XX@host/db",
        "postgresql://me:XX/XX?XX@host/db",
        "postgresql://me:XX@XX?XX=XX@host/db",
        "postgresql://me:XX@XX/XX@host/db",
        "postgresql://me:XX?user=XX@host/db",
        "postgresql://me:XX/db",
        "postgresql://host:5432/db?password=XX@XX",
    ],
)
def test_no_part_of_a_password_is_shown(url):
    try:
        shown = str(Database.open(url))
    except StartupError as refusal:
        shown = str(refusal)
    assert "XX" not in shown
