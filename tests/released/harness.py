"""What writing a set and testing against it share: its files, its server and how that is asked."""

import gzip
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import takewhile
from pathlib import Path

import jwt

from tests.support.postgres import find_binaries
from tests.support.server import PATIENCE, Server

PROJECT = Path(__file__).with_name("project")
SETS = Path(__file__).with_name("sets")
ENGINES = ("native", "hosted")

_KEY = "a-key-that-only-tests-use"
_SECRET = "a-signing-secret-that-only-tests-use"
_CLAIMS = {"sub": "bob", "roles": ["buyer"], "exp": 2**32}
CREDENTIALS = {"api_keys": f"alice:{_KEY}", "jwt_secret": _SECRET}
_TOKENS = {"alice": _KEY, "bob": jwt.encode(_CLAIMS, _SECRET), "anyone": "ignored"}
"""By owner. `anyone` is the caller of a server without credentials."""

_VERSION_BOUND = ("\\restrict ", "\\unrestrict ", "SET transaction_timeout ")
"""Lines from a recent pg_dump that PostgreSQL 15.0 and its psql don't know."""


class Sqlite:
    name = "sqlite"

    def __init__(self, folder):
        self._path = folder / "stepwire.db"
        self.url = f"sqlite:///{self._path}"

    def save(self, folder):
        with closing(sqlite3.connect(self._path)) as connection:
            connection.execute("VACUUM")  # Closing then folds in the log that a crash has left.
        shutil.copyfile(self._path, folder / "database.sqlite")

    def restore(self, folder):
        shutil.copyfile(folder / "database.sqlite", self._path)

    def schema(self):
        with closing(sqlite3.connect(self._path)) as connection:
            rows = connection.execute("SELECT sql FROM sqlite_master WHERE sql != '' ORDER BY name")
            return "\n".join(sql for (sql,) in rows)


class Postgresql:
    name = "postgres"

    def __init__(self, postgres):
        self.url = postgres.create_database()

    def save(self, folder):
        (folder / "database.sql").write_text(self._dump(), encoding="utf-8")

    def restore(self, folder):
        options = ["--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1"]
        output_of(find_binaries() / "psql", *options, "--file", folder / "database.sql", self.url)

    def schema(self):
        return self._dump("--schema-only")

    def _dump(self, *options):
        dump = output_of(find_binaries() / "pg_dump", "--no-owner", *options, self.url)
        lines = dump.splitlines(keepends=True)
        return "".join(line for line in lines if not line.startswith(_VERSION_BOUND))


def save_answers(folder, database, answers):
    text = json.dumps(answers, indent=1).encode()
    _answers_file(folder, database).write_bytes(gzip.compress(text, mtime=0))


def load_answers(folder, database):
    return json.loads(gzip.decompress(_answers_file(folder, database).read_bytes()))


def _answers_file(folder, database):
    return folder / f"answers-{database.name}.json.gz"


class ProjectServer(Server):
    """Serves the project, whose nodes report to `gates`."""

    def __init__(self, folder, database, gates, *, cluster=False, env=None, **settings):
        super().__init__(
            folder,
            database.url,
            command=("serve", "--cluster") if cluster else ("serve",),
            env={"GATES_PORT": str(gates.port), "LANGSMITH_TRACING": "false", **(env or {})},
            config=PROJECT / "stepwire.json",
            **settings,
        )

    def act_as(self, owner):
        self.http.headers["authorization"] = f"Bearer {_TOKENS[owner]}"

    def answer(self, path, body=None, headers=None, before_attempt=None):
        """The JSON or the frames that a request gets. It is a POST if it has a body.

        The stream of a run that is executing has no end, so it is read up to an attempt's start.
        """

        def is_earlier(frame):
            return frame["event"] != "restart" or frame["data"]["attempt"] != before_attempt

        method = "GET" if body is None else "POST"
        with self.http.stream(method, path, json=body, headers=headers) as response:
            assert response.is_success, f"{method} {path}: {response.read()}\n{self.log}"
            if response.headers["content-type"].startswith("text/event-stream"):
                return list(takewhile(is_earlier, _frames(response)))
            return json.loads(response.read())


def _frames(response):
    """Those of either API. Unlike native frames, LangGraph's may lack an id, or have any text."""
    fields = {}
    for line in response.iter_lines():
        name, _, value = line.partition(": ")
        if name:
            fields[name] = json.loads(value) if name == "data" else value
        elif not line and fields:
            yield fields
            fields = {}


def use_library(database, *answer, env=None):
    """What `project/library.py` prints."""
    script = PROJECT / "library.py"
    return json.loads(output_of(sys.executable, script, database.url, *answer, env=env))


def output_of(*command, env=None):
    done = subprocess.run(
        command,
        env=os.environ | (env or {}),
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
