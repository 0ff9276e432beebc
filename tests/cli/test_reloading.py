"""`serve --reload`."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import httpx
import pytest

from stepwire_client import Client
from tests.cli.terminal import CTRL_C


@pytest.fixture
def write_graph(shell):
    def write(expression):
        (shell.folder / "graph.py").write_text(
            "import os\nfrom stepwire import START, StateGraph\n"
            f"graph = StateGraph(dict).add_node('a', lambda _: {{'is': {expression}}})\n"
            "graph.add_edge(START, 'a')\n"
        )

    (shell.folder / "stepwire.json").write_text(json.dumps({"graphs": {"mine": "graph.py:graph"}}))
    write("1")
    return write


def answer(shell):
    with Client(shell.url) as client:
        return client.run("mine", {}).output["is"]


def test_it_follows_the_code_and_the_env_file_and_serves_on_after_a_mistake(shell, write_graph):
    env_file = shell.folder / ".env"
    env_file.write_text("WORD=old")
    server = shell.terminal("serve", "--reload").expect("Listening on")
    assert answer(shell) == 1
    write_graph("(")
    server.expect("served as before").expect("SyntaxError")
    assert answer(shell) == 1
    write_graph("os.environ.get('WORD')")
    server.expect("Reloaded")
    assert answer(shell) == "old"
    env_file.write_text("WORD")
    server.expect("served as before").expect("Line 1 of .env")
    assert answer(shell) == "old"
    for text, word in [("WORD=new", "new"), ("", None)]:
        env_file.write_text(text)
        server.expect("Reloaded")
        assert answer(shell) == word
    assert server.type(CTRL_C).expect("Draining the runs").exit_code() == 0
    assert server.screen.count("Listening on") == 1


def test_no_request_is_dropped(shell, write_graph):
    def keep_asking():
        answers = []
        with httpx.Client(base_url=shell.url, trust_env=False, timeout=60) as http:
            while not done.is_set() or not answers or answers[-1] != 3:
                run = http.post("/runs?wait=60", json={"graph": "mine", "input": {}}).json()
                assert http.get(f"/threads/{run['thread_id']}/history").is_success
                answers.append(run["output"]["is"])
        return answers

    server, done = shell.terminal("serve", "--reload").expect("Listening on"), Event()
    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(keep_asking) for _ in range(3)]
        try:
            for number in (2, 3):
                write_graph(number)
                server.expect("Reloaded")
        finally:
            done.set()
    for client in clients:
        assert client.result() == sorted(client.result())


def test_a_project_that_is_broken_at_first_starts_once_it_is_mended(shell, write_graph):
    write_graph("(")
    server = shell.terminal("serve", "--reload")
    server.expect("SyntaxError").expect("starts again when a file changes")
    write_graph("2")
    server.expect("Listening on")
    assert answer(shell) == 2


def test_an_import_that_never_ends_gives_way_to_the_next_change(shell, write_graph):
    server = shell.terminal("serve", "--reload").expect("Listening on")
    (shell.folder / "graph.py").write_text("print('stuck')\nwhile True: pass")
    server.expect("stuck")
    write_graph("2")
    server.expect("Reloaded")
    assert answer(shell) == 2


def test_a_changed_setting_restarts_the_server(shell, write_graph):
    server = shell.terminal("serve", "--reload").expect("Listening on")
    (shell.folder / ".env").write_text("STEPWIRE_DATABASE_URL=sqlite:///mine.db")
    server.expect("Draining").expect("mine.db").expect("Listening on")
    assert answer(shell) == 1


def test_without_executors_a_change_restarts_the_server(shell, write_graph):
    server = shell.terminal("serve", "--reload", "--executors", "0").expect("Listening on")
    write_graph("2")
    server.expect("Draining").expect("Listening on")
    assert answer(shell) == 2
