"""Who can read SQLite's files, and what is left in them."""

import asyncio
import sqlite3
import stat
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from stepwire_server.errors import StartupError, Unavailable
from stepwire_server.storage import sqlite, sqlite_guard
from stepwire_server.storage.database import Database
from tests.support.server import PATIENCE, until

OPEN_AS_A_USER = """
import asyncio, os, sys
from stepwire_server.storage import sqlite
from stepwire_server.storage.storage import Storage
storage = Storage(sys.argv[1])
if os.geteuid() == 0:  # Root may write to any file.
    os.setuid(65534)
try:
    asyncio.run(storage.open(shared=False))
except Exception as refusal:
    print(refusal)
"""


@pytest.fixture
async def database(tmp_path):
    opened = Database.open(f"sqlite:///{tmp_path}/stepwire.db")
    yield opened
    await opened.close()


def execute(database, statement):
    return database.write(lambda writer: writer.begin().exec_driver_sql(statement))


def files_with(folder, text):
    return [path.name for path in folder.iterdir() if text in path.read_bytes()]


def test_the_files_are_private_and_so_are_those_of_an_earlier_release(start_server, tmp_path):
    def modes():
        return {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}

    suffixes = ("", "-wal", "-shm", "-lock", "-holder", "-url")
    private = {f"stepwire.db{suffix}": 0o600 for suffix in suffixes}
    server = start_server()
    assert modes() == private
    server.kill()
    for path in tmp_path.iterdir():
        path.chmod(0o644)
    server.start()
    assert modes() == private


async def test_what_is_overwritten_soon_leaves_the_files(database, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOG_SECONDS", 0.05)
    await execute(database, f"CREATE TABLE notes AS SELECT '{'secret' * 5000}' AS text")
    assert files_with(tmp_path, b"secret")
    await execute(database, "UPDATE notes SET text = ''")
    await asyncio.to_thread(until, lambda: not files_with(tmp_path, b"secret"))


async def test_scrubbing_removes_what_an_earlier_release_deleted(database, tmp_path):
    with closing(sqlite3.connect(tmp_path / "stepwire.db")) as earlier:
        earlier.executescript(
            f"PRAGMA secure_delete = OFF; CREATE TABLE notes AS SELECT '{'secret' * 5000}';"
            "DROP TABLE notes"
        )
    assert files_with(tmp_path, b"secret")
    await database.scrub()
    assert not files_with(tmp_path, b"secret")


async def test_the_reader_cannot_write(database):
    with pytest.raises(Unavailable, match="readonly"):
        await database.read(lambda connection: connection.exec_driver_sql("CREATE TABLE t (x)"))


@pytest.mark.parametrize("has_range_locks", [sqlite_guard.HAS_SHARED_RANGE_LOCKS, False])
async def test_a_checkpoint_waits_for_a_writers_turn(
    database, tmp_path, monkeypatch, has_range_locks, caplog
):
    monkeypatch.setattr(sqlite_guard, "HAS_SHARED_RANGE_LOCKS", has_range_locks)
    await execute(database, "CREATE TABLE notes (text)")
    with closing(sqlite_guard.guard_for(tmp_path / "stepwire.db")) as other:
        assert other.try_start_writing()
        await database.scrub()
        other.stop_writing()
    assert "database is locked" in caplog.text


def test_an_old_version_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(StartupError, match=r"3\.26\.0 or later"):
        Database.open(f"sqlite:///{tmp_path}/stepwire.db")


def test_a_read_only_file_stops_the_start():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "stepwire.db").touch(0o444)
        command = [sys.executable, "-c", OPEN_AS_A_USER, f"sqlite:///{folder}/stepwire.db"]
        assert "is read-only" in subprocess.check_output(command, text=True, timeout=PATIENCE)
