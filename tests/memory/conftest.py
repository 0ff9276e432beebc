import os
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.postgres import Postgres
from tests.support.tools import require


class Database(NamedTuple):
    kind: str
    url: str
    sql: object
    """Gives a statement's one value, as text."""


@pytest.fixture(scope="session", autouse=True)
def _needs_langgraph():
    pytest.importorskip("langgraph")


@pytest.fixture(scope="session")
def pgvector():
    prefix = require(os.environ.get("PGVECTOR_PREFIX"), "a PostgreSQL with pgvector (see .ci/run)")
    with Postgres(binaries=Path(prefix, "bin")) as server:
        yield server


@pytest.fixture(scope="module")
def make_database(request, tmp_path_factory):
    def make(kind):
        if kind == "sqlite":
            path = tmp_path_factory.mktemp("sqlite") / "stepwire.db"
            return Database(kind, f"sqlite:///{path}", partial(_ask_sqlite, path))
        server = request.getfixturevalue(kind)
        url = server.create_database()
        return Database(kind, url, partial(server.sql, url))

    return make


def _ask_sqlite(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return "".join(str(row[0]) for row in connection.execute(statement))
