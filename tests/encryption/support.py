"""Keys, commands, and ways to see what a database holds without Stepwire's help."""

import os
import sqlite3
import subprocess
import sys
from base64 import b64encode
from contextlib import closing
from pathlib import Path

from stepwire_server.storage.cipher import Cipher
from stepwire_server.storage.encryption import private_columns
from stepwire_server.storage.reencryption import PRIVATE_TABLES
from tests.support.server import PATIENCE

OLD, NEW = (b64encode(os.urandom(32)).decode() for _ in range(2))


def stepwire(*arguments, url, key=None, folder=None, **settings):
    given = {"database_url": url, "encryption_key": key or "", **settings}
    return subprocess.run(
        [sys.executable, "-m", "stepwire_server", *arguments],
        env=os.environ | {f"STEPWIRE_{name.upper()}": str(it) for name, it in given.items()},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )


def prefix_of(key):
    return Cipher([key]).prefix.hex()


class Inspector:
    def __init__(self, request, url):
        self._url = url
        self._postgres = request.getfixturevalue("postgres") if url.startswith("postgres") else None
        self._path = Path(url.removeprefix("sqlite:///"))

    def sql(self, statement):
        """The first column, as text."""
        if self._postgres:
            return self._postgres.sql(self._url, statement).splitlines()
        with closing(sqlite3.connect(self._path, isolation_level=None)) as connection:
            return [str(row[0]) for row in connection.execute(statement)]

    def values(self):
        """Every stored value of a user's, in hex."""
        as_hex = "encode({}, 'hex')" if self._postgres else "lower(hex({}))"
        selects = (
            f"SELECT {as_hex.format(name)} FROM {table.name} WHERE {name} IS NOT NULL"
            for table in PRIVATE_TABLES
            for name in private_columns(table)
        )
        return sorted(self.sql(" UNION ALL ".join(selects)))

    def prefixes(self):
        return {value[:10] for value in self.values()}

    def files_with(self, text):
        if self._postgres:
            self.sql("CHECKPOINT")
            [oid] = self.sql("SELECT oid FROM pg_database WHERE datname = current_database()")
            files = (self._postgres.folder / "data" / "base" / oid).iterdir()
        else:
            files = self._path.parent.glob(f"{self._path.name}*")
        return [file.name for file in files if text.encode() in file.read_bytes()]
