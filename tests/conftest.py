import sys
from contextlib import ExitStack

import pytest

from stepwire.hosting import HAS_SCOPES
from tests.support.gates import Gates
from tests.support.postgres import Postgres, find_binaries
from tests.support.server import Server
from tests.support.tools import require


@pytest.fixture(autouse=True)
def unscoped_caches():
    """A service with owners that ran in this process leaves graphs outside it without a cache."""
    yield
    if HAS_SCOPES.is_set():
        HAS_SCOPES.clear()
        if module := sys.modules.get("langgraph.pregel"):
            module.Pregel.cache = None


@pytest.fixture(scope="session")
def postgres():
    require(find_binaries(), "PostgreSQL's binaries (initdb)")
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def new_database(request, tmp_path_factory):
    """Makes the URL of an empty database. A test that uses it runs on both kinds."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").create_database
    return lambda: f"sqlite:///{tmp_path_factory.mktemp('sqlite')}/stepwire.db"


@pytest.fixture
def start_server(tmp_path):
    """Starts servers for one test, in its temporary folder, on SQLite unless given a URL."""
    with ExitStack() as servers:

        def start(database_url=f"sqlite:///{tmp_path}/stepwire.db", **settings):
            server = Server(tmp_path, database_url, **settings)
            servers.push(server)
            return server.start()

        yield start


@pytest.fixture
def gates():
    running = Gates()
    yield running
    running.close()
