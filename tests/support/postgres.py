"""A PostgreSQL server of one's own, in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
from itertools import count
from pathlib import Path

from tests.support.ports import free_port

# PostgreSQL refuses to run as root.
_USER = "nobody" if os.geteuid() == 0 else None


def find_binaries():
    """The folder that holds initdb, or None."""
    installed = [
        shutil.which("initdb"),
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))[::-1],
    ]
    return next((Path(path).resolve().parent for path in installed if path), None)


class Postgres:
    def __init__(self, *, durable=False, binaries=None):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="stepwire-postgres-"))
        self._binaries = binaries or find_binaries()
        self._durable = durable
        self._numbers = count()

    def __enter__(self):
        if _USER:
            shutil.chown(self.folder, _USER)
        self._run(
            "initdb", "-D", "data", "-U", "stepwire", "-A", "trust", "-E", "UTF8", "--no-sync"
        )
        self.start()
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            shutil.rmtree(self.folder)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -N 300 -c fsync={self._durable}"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def stop(self):
        """As abruptly as a crash."""
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    def create_database(self):
        """The URL of a new, empty database."""
        name = f"db{next(self._numbers)}"
        self.sql(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)

    def url(self, database):
        return f"postgresql://stepwire@127.0.0.1:{self.port}/{database}"

    def sql(self, url, statement):
        return self._run("psql", url, "-XAtc", statement).strip()

    def _run(self, program, *arguments):
        done = subprocess.run(
            [self._binaries / program, *arguments],
            cwd=self.folder,
            user=_USER,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}")
        return done.stdout
