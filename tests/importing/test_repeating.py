"""An import can be stopped and repeated, while either database is in use."""

import signal
import sqlite3
from contextlib import closing

import pytest

from tests.cli.terminal import CTRL_C
from tests.support.server import until


def log_of(server, thread_id):
    return server.get(f"/threads/{thread_id}/state")["values"]["log"]


def test_it_catches_up_and_spares_what_has_moved_on(shell, source, new_database, start_server):
    source.ask("same", "there", "here", "both")
    url = new_database()
    command = "import", source.url, "--graph", "approval", "--database-url", url
    assert shell.pipe(*command).returncode == 0
    server = start_server(url)
    for thread_id in "here", "both":
        server.resume({"thread_id": thread_id}, resume="ours")
    server.run("notes", {"log": []}, thread_id="taken")
    refused = shell.pipe(*command)
    assert refused.returncode == 2 and "Stop it, import, and start it again" in refused.stderr
    server.stop()

    source.ask("taken", "new")
    for thread_id in "there", "both":
        source.answer(thread_id, "theirs")
    done = shell.pipe(*command)
    assert done.stdout.startswith("Threads: 2 not imported, 2 already here, 2 imported."), done
    assert done.returncode == 1
    assert "Thread 'both': It has changed both here and in the source." in done.stderr
    assert "Thread 'taken': Another thread here has its id." in done.stderr
    server.start()
    answers = {name: log_of(server, name)[2:3] for name in ("same", "there", "here", "both")}
    assert answers == {"same": [], "there": ["theirs"], "here": ["ours"], "both": ["ours"]}
    assert server.get("/threads/there")["status"] == "idle"


def test_another_sources_thread_with_the_id_replaces_nothing(shell, file_source, postgres_source):
    for source, code in (file_source, 0), (postgres_source, 1):
        source.ask("1")
        done = shell.pipe("import", source.url, "--graph", "approval")
        assert done.returncode == code, done
    assert "Another thread here has its id" in done.stderr


def test_it_runs_beside_a_cluster(shell, file_source, postgres, start_server):
    url = postgres.create_database()
    server = start_server(url, cluster=True)
    command = "import", file_source.url, "--graph", "approval", "--database-url", url
    file_source.ask("one")
    assert shell.pipe(*command).returncode == 0
    assert log_of(server, "one") == ["hello", "drafted"]
    file_source.ask("one", log=["more"])
    assert shell.pipe(*command).returncode == 0
    run = server.resume({"thread_id": "one"}, resume="ok")
    assert run["output"]["log"] == ["hello", "drafted", "more", "drafted", "ok", "sent"]


@pytest.mark.parametrize(("how", "code"), [("ctrl-c", 130), ("kill", -signal.SIGKILL)])
def test_it_is_stopped_and_finished_later(shell, file_source, how, code):
    file_source.ask(*(f"a{number:03}" for number in range(3)))
    file_source.ask("b", log=["hold"])
    file_source.ask("c")
    command = "import", file_source.url, "--graph", "held"
    terminal = shell.terminal(*command).expect("Threads: 1 of 5")
    until((shell.folder / "holding").exists)
    terminal.type(CTRL_C) if how == "ctrl-c" else terminal.process.kill()
    if how == "ctrl-c":
        terminal.expect("Threads: 3 imported.")
    (shell.folder / "released").touch()
    assert terminal.exit_code() == code and "Traceback" not in terminal.screen

    done = shell.pipe(*command)
    assert done.stdout.startswith("Threads: 3 already here, 2 imported."), done
    with closing(sqlite3.connect(shell.folder / "stepwire.db")) as ours:
        counts = "SELECT count(*), count(DISTINCT thread_key) FROM stepwire_records"
        assert ours.execute(counts).fetchone() == (5, 5)


def test_a_thread_is_read_as_of_one_moment_while_the_source_is_written(shell, source, start_server):
    source.ask("busy", log=["hold"])
    command = "import", source.url, "--graph", "held"
    terminal = shell.terminal(*command)
    until((shell.folder / "holding").exists)
    source.answer("busy", "late")
    (shell.folder / "released").touch()
    assert terminal.exit_code() == 0, terminal.screen
    server = start_server()
    assert server.get("/threads/busy")["status"] == "interrupted"
    assert log_of(server, "busy") == ["hold", "drafted"]
    server.stop()
    assert shell.pipe(*command).stdout.startswith("Threads: 1 imported.")
    assert log_of(server.start(), "busy") == ["hold", "drafted", "late", "sent"]
