"""SQLite stays safe in a process whose other code opens the database's files, or forks."""

import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from stepwire import Record, Span
from stepwire_server import SqlSaver
from stepwire_server.cli.lock_file import ServerLockFile
from stepwire_server.errors import Unavailable
from stepwire_server.storage.database import Database
from stepwire_server.storage.file_locks import HAS_SHARED_RANGE_LOCKS
from tests.support.server import PATIENCE, Server

pytestmark = pytest.mark.skipif(not HAS_SHARED_RANGE_LOCKS, reason="Needs Linux or macOS.")

GRAPHS = Path(__file__).with_name("careless_graphs.py")

BACK_UP = """
import sqlite3
database = sqlite3.connect("stepwire.db")
database.backup(sqlite3.connect(":memory:"))
database.close()
"""

SAVE_AND_CRASH = f"""
import os, pathlib, signal, subprocess, sys
from stepwire import Record
from stepwire_server import SqlSaver

saver = SqlSaver("sqlite:///stepwire.db")
for path in pathlib.Path().iterdir():
    path.read_bytes()
subprocess.run([sys.executable, "-c", {BACK_UP!r}], check=True)
saver.save("chat", [Record("", "1", "", b"acknowledged")]).result()
os.kill(os.getpid(), signal.SIGKILL)
"""

TRY_TO_WRITE = """
import asyncio
from stepwire_server.errors import Unavailable
from stepwire_server.storage.database import Database
try:
    asyncio.run(Database.open("sqlite:///stepwire.db").write(lambda _: print("wrote")))
except Unavailable as outage:
    print(outage.cause)
"""

IS_INDEX_IN_USE = """
import fcntl
try:
    fcntl.lockf(open("stepwire.db-shm", "r+b"), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, 128)
except OSError:
    print("in use")
"""

# How earlier releases took their locks.
LOCK_THROUGH_SQLITE = "PRAGMA journal_mode = OFF; BEGIN IMMEDIATE"


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/stepwire.db"


@pytest.fixture
async def database(url):
    opened = Database.open(url)
    await create_table(opened, "first")
    yield opened
    await opened.close()


@pytest.fixture
def server(start_server, tmp_path):
    graphs = {name: f"{GRAPHS}:{name}" for name in ("searching", "forking")}
    (tmp_path / "stepwire.json").write_text(json.dumps({"graphs": graphs}))
    return start_server(executors=0)


@pytest.fixture
def run_program(tmp_path):
    def run(code, exit_code=0):
        done = subprocess.run(
            [sys.executable, "-c", code],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        assert done.returncode == exit_code, done.stderr
        return done.stdout.strip()

    return run


def create_table(database, name):
    return database.write(lambda writer: writer.begin().exec_driver_sql(f"CREATE TABLE {name} (x)"))


def read_every_file(folder):
    for path in folder.iterdir():
        path.read_bytes()


def file_names(folder):
    return sorted(path.name for path in folder.iterdir())


def open_files(folder):
    return [file.path for file in psutil.Process().open_files() if str(folder) in file.path]


def test_runs_survive_a_crash_after_a_node_read_the_files_and_a_backup(server, run_program):
    files = server.run("searching", {})["output"]["files"]
    assert {"stepwire.db", "stepwire.db-shm"} <= set(files)
    run_program(BACK_UP)
    runs = [server.run("searching", {}) for _ in range(3)]
    server.kill()
    server.start()
    assert [server.wait(run) for run in runs] == runs


def test_a_server_keeps_others_out_after_a_node_read_the_files(server, url, tmp_path):
    files = server.run("searching", {})["output"]["files"]
    assert {"stepwire.db-lock", "stepwire.db-holder"} <= set(files)
    with ServerLockFile(url).claim() as claimed:
        assert not claimed
    second = Server(tmp_path, url, executors=0)
    with closing(second.http):
        try:
            second.spawn().wait_for_log("Another server is already using")
        finally:
            second.kill()


def test_a_forked_child_neither_frees_nor_keeps_its_servers_locks(server, url, tmp_path):
    child = psutil.Process(server.run("forking", {})["output"]["child"])
    try:
        with ServerLockFile(url).claim() as claimed:
            assert not claimed
        server.kill()
        with ServerLockFile(url).claim() as claimed:
            assert claimed
        with Server(tmp_path, url, executors=0) as successor:
            assert successor.stop() == 0
        assert "stepwire.db-wal" not in file_names(tmp_path)
        assert child.is_running()
    finally:
        with suppress(psutil.NoSuchProcess):
            child.kill()


def test_a_savers_records_survive_a_crash_after_the_files_were_read(run_program, url):
    run_program(SAVE_AND_CRASH, exit_code=-signal.SIGKILL)
    with SqlSaver(url) as saver:
        assert saver.load("chat", Span("")).result() == [Record("", "1", "", b"acknowledged")]


async def test_the_index_stays_in_use_after_the_files_were_read(database, run_program, tmp_path):
    read_every_file(tmp_path)
    assert run_program(IS_INDEX_IN_USE) == "in use"


async def test_a_transaction_keeps_out_writers_after_the_files_were_read(
    database, run_program, tmp_path
):
    def let_another_try(_):
        read_every_file(tmp_path)
        return run_program(TRY_TO_WRITE)

    assert await database.write(let_another_try) == "database is locked"
    assert run_program(TRY_TO_WRITE) == "wrote"


async def test_failed_work_lets_the_next_writer_in(database, run_program):
    with pytest.raises(ZeroDivisionError):
        await database.write(lambda _: 1 / 0)
    assert run_program(TRY_TO_WRITE) == "wrote"


async def test_the_last_close_leaves_no_log_and_no_open_file(database, url, tmp_path):
    other = Database.open(url)
    await create_table(other, "second")
    await other.close()
    await database.close()
    assert (file_names(tmp_path), open_files(tmp_path)) == (["stepwire.db"], [])


async def test_closing_leaves_other_connections_their_locks(database, run_program, tmp_path):
    with closing(sqlite3.connect(tmp_path / "stepwire.db")) as users_connection:
        users_connection.execute("SELECT * FROM first")
        await database.close()
        assert run_program(IS_INDEX_IN_USE) == "in use"
        run_program(BACK_UP)
        assert "stepwire.db-wal" in file_names(tmp_path)


async def test_reopening_a_database_in_use_leaks_no_descriptors(database, url, tmp_path):
    counts = []
    for name in "abc":
        other = Database.open(url)
        await create_table(other, name)
        await other.close()
        counts.append(len(open_files(tmp_path)))
    assert len(set(counts)) == 1


async def test_a_new_index_is_protected_like_the_last(database, url, run_program, tmp_path):
    with closing(sqlite3.connect(tmp_path / "stepwire.db")) as users_connection:
        users_connection.execute("SELECT * FROM first")
        await database.close()
    assert file_names(tmp_path) == ["stepwire.db"]
    reopened = Database.open(url)
    await create_table(reopened, "second")
    read_every_file(tmp_path)
    assert run_program(IS_INDEX_IN_USE) == "in use"
    await reopened.close()


async def test_this_release_and_earlier_ones_exclude_each_other(database, tmp_path):
    path = tmp_path / "stepwire.db-lock"
    with closing(sqlite3.connect(path)) as earlier:
        earlier.executescript(LOCK_THROUGH_SQLITE)
        assert not await database.lock()
    assert await database.lock()
    with (
        closing(sqlite3.connect(path, timeout=0)) as earlier,
        pytest.raises(sqlite3.OperationalError, match="locked"),
    ):
        earlier.executescript(LOCK_THROUGH_SQLITE)


async def test_a_lock_in_a_missing_folder_is_an_outage(tmp_path):
    database = Database.open(f"sqlite:///{tmp_path}/missing/stepwire.db")
    with pytest.raises(Unavailable, match="No such file"):
        await database.lock()
    await database.close()
