"""The source is only read, and what is wrong with it or with the command is said plainly."""

import os
from pathlib import Path

import jwt
import pytest

from tests.support.ports import free_port

PASSWORD = "hunter2"
API_KEY = "a-key-of-sixteen-characters"


@pytest.fixture
def aegra(postgres_source):
    postgres_source.sql(Path(__file__).with_name("aegra.sql").read_text())
    return postgres_source


@pytest.mark.parametrize(
    "change", ["", "PRAGMA journal_mode = DELETE", "ALTER TABLE writes DROP COLUMN task_path"]
)
def test_a_file_is_unchanged_even_if_its_saver_would_upgrade_it(shell, file_source, change):
    file_source.ask("one")
    file_source.sql(change)
    before = file_source.file.read_bytes()
    done = shell.pipe("import", file_source.url, "--graph", "approval")
    assert done.stdout.startswith("Threads: 1 imported."), done
    assert file_source.file.read_bytes() == before


def test_a_file_in_use_is_unchanged_and_its_log_is_read(shell, file_source):
    files = file_source.file, Path(f"{file_source.file}-wal")
    with file_source.saver() as saver:
        file_source.ask("one")
        saver.conn.execute("DELETE FROM checkpoints")  # It holds the lock, and never commits.
        before = [file.read_bytes() for file in files]
        done = shell.pipe("import", file_source.url, "--graph", "approval")
        assert done.stdout.startswith("Threads: 1 imported."), done
        assert [file.read_bytes() for file in files] == before


def test_a_role_that_can_only_read_is_enough(shell, postgres_source):
    source = postgres_source
    source.ask("one")
    with source.store() as store:
        store.put(("a",), "b", {})
    source.sql(
        'ALTER SCHEMA public RENAME TO "my app"; CREATE ROLE reader LOGIN;'
        'GRANT USAGE ON SCHEMA "my app" TO reader;'
        'GRANT SELECT ON "my app".checkpoints, "my app".checkpoint_writes, "my app".store TO reader'
    )
    url = source.url.replace("postgresql://stepwire", f"postgresql+psycopg://reader:{PASSWORD}")
    command = "import", f"{url}?schema=my%20app", "--graph", "approval"
    refused = shell.pipe(*command)
    assert refused.returncode == 2 and "denied for table checkpoint_blobs" in refused.stderr, (
        refused
    )
    assert PASSWORD not in refused.stderr
    source.sql('GRANT SELECT ON "my app".checkpoint_blobs TO reader')
    assert shell.pipe(*command).stdout == "Threads: 1 imported.\nItems: 1 imported.\n"


def test_not_even_a_saver_can_write_to_a_source(source):
    from stepwire_langgraph.sources.postgres import PostgresSource
    from stepwire_langgraph.sources.sqlite import SqliteSource
    from stepwire_server.storage.postgres_url import PostgresUrl

    source.ask("one")
    file = source.file
    database = SqliteSource(file) if file else PostgresSource(PostgresUrl(source.url).keywords())
    with pytest.raises(Exception, match=r"read-?only"), database.snapshot(None) as saver:
        saver.delete_thread("one")
    database.close()
    assert source.history("one")


def test_each_thread_that_is_left_is_named_as_text(shell, source):
    source.ask("a/b", "broken\u202e", "clear\x1b[2J", "fine")
    table, column = ("writes", "value") if source.file else ("checkpoint_writes", "blob")
    source.sql(f"UPDATE {table} SET type = 'odd', {column} = '' WHERE thread_id LIKE 'broken%'")
    terminal = shell.terminal("import", source.url, "--graph", "approval")
    assert terminal.exit_code() == 1, terminal.screen
    terminal.expect("Thread 'a/b': thread_id: Use 1 to 200 characters")
    terminal.expect(r"Thread 'broken\u202e': ").expect("odd").expect(r"Thread 'clear\x1b[2J': ")
    terminal.expect("Threads: 3 not imported, 1 imported.")
    assert not {"\x1b", "\u202e"} & set(terminal.screen)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("SOURCE", "give --graph. The graphs are ['approval',"),
        ("SOURCE --graph other", "The project has no graph 'other'."),
        ("SOURCE --graph approval --owner stepwire:library", "--owner must be"),
        ("SOURCE --graph approval --database-url SOURCE", "The source is also the database."),
        ("SOURCE postgresql://me:hunter2@HOST/db", "Give one SOURCE_URL."),
        ("sqlite:///missing.db", "missing.db: There is no such file."),
        ("sqlite:///langgraph.json", "file is not a database"),
        ("sqlite:///empty.db", "It has no table of LangGraph's"),
        ("mysql://me:hunter2@HOST/db", "SOURCE_URL must be sqlite:///"),
        ("postgresql://me:hunter2@HOST/db", "Can't read the source postgresql://me:***@127"),
        ("postgresql://HOST/db?password=hunter2", "Can't read the source postgresql://:***@127"),
    ],
)
def test_a_wrong_command_is_refused_and_makes_no_database(shell, file_source, arguments, message):
    file_source.ask("one")
    (shell.folder / "empty.db").touch()
    words = arguments.replace("HOST", f"127.0.0.1:{free_port()}").split()
    done = shell.pipe("import", *(word.replace("SOURCE", file_source.url) for word in words))
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and message in done.stderr, done
    assert PASSWORD not in done.stderr
    assert [file.name for file in shell.folder.glob("*.db")] == ["empty.db"]


@pytest.mark.parametrize("module", ["langgraph", "langgraph.checkpoint.sqlite"])
def test_the_extra_is_named_if_it_is_missing(shell, file_source, module):
    (shell.folder / "sitecustomize.py").write_text(f"import sys; sys.modules[{module!r}] = None")
    path = os.pathsep.join([str(shell.folder), shell.env.get("PYTHONPATH", "")])
    done = shell.pipe("import", file_source.url, PYTHONPATH=path)
    assert done.returncode == 2 and "pip install 'stepwire[import]'" in done.stderr, done


def test_aegras_threads_bring_their_graph_and_metadata(shell, aegra, start_server):
    done = shell.pipe("import", aegra.url)
    assert (done.returncode, done.stdout) == (0, "Threads: 3 imported.\nItems: 1 imported.\n"), done
    server = start_server()
    listed = [
        (it["thread_id"], it["graph"], it["status"]) for it in server.get("/threads")["threads"]
    ]
    assert listed == [
        ("empty", None, "idle"),
        ("noted", "notes", "idle"),
        ("paused", "approval", "interrupted"),
    ]
    (paused,) = server.post("/langgraph/threads/search", {"metadata": {"topic": "refund"}})
    assert paused["created_at"].startswith("2027-01-04T16:33:18.277986")
    answer = {"assistant_id": paused["metadata"]["assistant_id"], "command": {"resume": "ok"}}
    output = server.post("/langgraph/threads/paused/runs/wait", answer)
    assert output == {"log": ["hello", "drafted", "ok", "sent"]}
    assert server.run("notes", {"log": []}, thread_id="empty")["output"] == {"log": ["drafted"]}
    assert server.get("/langgraph/store/items", namespace="users.anonymous.memories", key="drink")


def test_aegras_users_own_their_threads_and_items(shell, aegra, start_server):
    aegra.sql(
        "UPDATE thread SET user_id = 'ann' WHERE thread_id = 'paused';"
        "UPDATE thread SET user_id = 'auth0|7' WHERE thread_id = 'noted';"
        "UPDATE store SET prefix = 'users.ann.memories';"
        "INSERT INTO store (prefix, key, value) VALUES ('shared', 'motto', '{}')"
    )
    done = shell.pipe("import", aegra.url, STEPWIRE_API_KEYS=f"ann:{API_KEY}")
    assert done.returncode == 1, done
    assert "Thread 'empty': It belongs to no one user." in done.stderr
    assert "Thread 'noted': 'auth0|7' can't be an owner here." in done.stderr
    assert "Item 'motto' in 'shared': It belongs to no one user." in done.stderr
    done = shell.pipe("import", aegra.url, "--thread", "noted", STEPWIRE_JWT_SECRET=API_KEY * 2)
    assert done.returncode == 0, done

    server = start_server(api_keys=f"ann:{API_KEY}", jwt_secret=API_KEY * 2)
    token = jwt.encode({"sub": "auth0|7", "exp": 2**32}, API_KEY * 2)
    for credential, thread_id, keys in (API_KEY, "paused", ["drink"]), (token, "noted", []):
        server.http.headers["authorization"] = f"Bearer {credential}"
        assert [it["thread_id"] for it in server.get("/threads")["threads"]] == [thread_id]
        found = server.post("/langgraph/store/items/search", {"namespace_prefix": []})
        assert [item["key"] for item in found["items"]] == keys
