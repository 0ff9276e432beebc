"""An imported thread is a thread like any other."""

import json
import os
import subprocess
import sys
from base64 import b64encode
from dataclasses import make_dataclass
from datetime import datetime
from pathlib import Path

import pytest

from tests.support.mock_llm import MockLLM

KEY = b64encode(bytes(range(32))).decode()
API_KEY = "a-key-of-sixteen-characters"

ASK_THE_AGENT = """
import sys
from langgraph.checkpoint.sqlite import SqliteSaver
from tests.converted.served.hosted_agent import graph

with SqliteSaver.from_conn_string(sys.argv[1]) as graph.checkpointer:
    request = {"messages": [("user", 'call send_message {"to": "Bo"}')]}
    print(graph.invoke(request, {"configurable": {"thread_id": "chat"}})["__interrupt__"][0].id)
"""


def ids(server, **filters):
    return [thread["thread_id"] for thread in server.get("/threads", **filters)["threads"]]


@pytest.mark.parametrize("key", ["", KEY], ids=["plain", "encrypted"])
def test_threads_are_listed_read_and_resumed(shell, source, new_database, start_server, key):
    source.ask("c-done", "b-failed", "a-paused")
    source.answer("c-done", "yes")
    source.answer("b-failed", "fail")
    with source.store() as store:
        store.put(("notes",), "tea", {"text": "drafted"})
    url = new_database()
    arguments = source.url, "--graph", "approval", "--database-url", url
    done = shell.pipe("import", *arguments, STEPWIRE_ENCRYPTION_KEY=key)
    assert (done.returncode, done.stdout) == (0, "Threads: 3 imported.\nItems: 1 imported.\n"), done
    assert "Threads: 1 of 3" in done.stderr
    if url.startswith("sqlite"):
        assert (b"drafted" in Path(url.removeprefix("sqlite:///")).read_bytes()) == (not key)

    server = start_server(url, encryption_key=key)
    assert ids(server) == ["a-paused", "b-failed", "c-done"]
    assert ids(server, status="idle", graph="approval") == ["c-done"]
    found = server.post("/langgraph/threads/search", {"metadata": {"graph_id": "approval"}})
    assert [thread["status"] for thread in found] == ["interrupted", "error", "idle"]
    assert found[0]["values"] == {"log": ["hello", "drafted"]}
    item = server.get("/langgraph/store/items", namespace="notes", key="tea")
    assert item["value"] == {"text": "drafted"}

    theirs, paused = source.history("a-paused"), server.get("/threads/a-paused")
    ours = server.post("/langgraph/threads/a-paused/history", {})
    for name, state in ("updated_at", theirs[0]), ("created_at", theirs[-1]):
        assert datetime.fromisoformat(paused[name]) == datetime.fromisoformat(state.created_at)
    assert [(state["checkpoint"]["checkpoint_id"], state["values"]) for state in ours] == [
        (state.config["configurable"]["checkpoint_id"], state.values) for state in theirs
    ]
    (question,) = paused["interrupts"]
    assert (question["id"], question["value"]) == (theirs[0].interrupts[0].id, "Send it?")
    run = server.resume(paused, answers={question["id"]: "ok"}, pause=paused["pause"])
    assert run["output"] == {"log": ["hello", "drafted", "ok", "sent"]}

    failed = server.get("/threads/b-failed")
    assert (failed["error"]["type"], failed["error"]["node"]) == ("ValueError", "send")
    (shell.folder / "mended").touch()
    assert server.resume(failed)["output"] == {"log": ["hello", "drafted", "fail", "sent"]}

    run = server.run("approval", {"log": ["again"]}, thread_id="c-done")
    assert run["output"] == {"log": ["hello", "drafted", "yes", "sent", "again", "drafted"]}


def test_a_paused_agent_is_answered_through_langgraphs_sdk(shell, file_source, start_server):
    sdk = pytest.importorskip("langgraph_sdk")
    pytest.importorskip("langchain_openai")
    root = Path(__file__).parents[2]
    agent = {"graphs": {"agent": f"{root}/tests/converted/served/hosted_agent.py:graph"}}
    (shell.folder / "langgraph.json").write_text(json.dumps(agent))
    with MockLLM() as llm:
        ask = [sys.executable, "-c", ASK_THE_AGENT, file_source.file]
        question = subprocess.check_output(
            ask, cwd=root, env=shell.env | llm.env, text=True
        ).strip()
        done = shell.pipe("import", file_source.url, "--graph", "agent", **llm.env)
        assert done.returncode == 0, done
        server = start_server(env=llm.env)
        with sdk.get_sync_client(url=f"{server.url}/langgraph", api_key=None) as client:
            (thread,) = client.threads.search(status="interrupted")
            assert [item["id"] for each in thread["interrupts"].values() for item in each] == [
                question
            ]
            approval = {question: {"decisions": [{"type": "approve"}]}}
            messages = client.runs.wait("chat", "agent", command={"resume": approval})["messages"]
        assert [message["type"] for message in messages] == ["human", "ai", "tool", "ai"]
        assert messages[-1]["content"] == "Result: Sent to Bo."
        assert len(llm.requests) == 2
    assert (shell.folder / "sent").read_text() == "Bo\n"


def test_a_port_takes_the_threads_and_another_graph_does_not(shell, file_source, start_server):
    file_source.ask("one", "two")
    refused = shell.pipe("import", file_source.url, "--graph", "unrelated")
    assert refused.returncode == 1 and "'one': The graph has none of its nodes" in refused.stderr
    done = shell.pipe(
        "import", file_source.url, "--graph", "unrelated", "--thread", "two", "--lenient"
    )
    assert done.returncode == 0, done
    done = shell.pipe("import", file_source.url, "--graph", "ported")
    assert done.stdout.startswith("Threads: 1 imported, 1 already here."), done
    run = start_server().resume({"thread_id": "one"}, resume="ok")
    assert (run["graph"], run["output"]["log"]) == ("ported", ["hello", "drafted", "ok", "sent"])


def test_graphs_that_share_a_saver_each_get_their_own(
    shell, file_source, start_server, monkeypatch
):
    from tests.importing.imported_graphs import payment

    monkeypatch.chdir(shell.folder)
    file_source.ask("asked")
    with file_source.saver() as saver:
        payment.copy({"checkpointer": saver}).invoke(5, {"configurable": {"thread_id": "paid"}})
    done = shell.pipe("import", file_source.url, "--graph", "approval")
    assert "'paid': The graph lacks the node that waits for an answer" in done.stderr, done
    done = shell.pipe("import", file_source.url, "--graph", "payment")
    assert done.stdout.startswith("Threads: 1 already here, 1 imported."), done
    assert start_server().resume({"thread_id": "paid"}, resume="no")["output"] == "no"
    assert (shell.folder / "paid").read_text() == "5\n"


def test_objects_of_a_lost_class_are_not_flattened_in_silence(shell, file_source):
    file_source.ask("one", log=[make_dataclass("Gone", ["number"])(1)])
    done = shell.pipe("import", file_source.url, "--graph", "approval")
    assert done.returncode == 1 and ".Gone'] would become plain data" in done.stderr, done
    assert shell.pipe("import", file_source.url, "--graph", "approval", "--lenient").returncode == 0


def test_threads_of_the_same_age_fill_several_pages(shell, file_source):
    file_source.ask("0")
    with file_source.saver() as saver:
        checkpoint = saver.get({"configurable": {"thread_id": "0"}})
        for number in range(250):
            place = {"configurable": {"thread_id": str(number), "checkpoint_ns": ""}}
            saver.put(place, checkpoint, {"source": "loop", "step": 1}, {})
    done = shell.pipe("import", file_source.url, "--graph", "approval")
    assert done.stdout.startswith("Threads: 250 imported."), done


def test_a_long_history_is_read_back_across_rows(shell, file_source, start_server):
    for _ in range(6):
        file_source.ask("long", log=[os.urandom(6000).hex()])
    assert shell.pipe("import", file_source.url, "--graph", "rebuilt").returncode == 0
    ours = start_server().post("/langgraph/threads/long/history", {"limit": 100})
    assert [state["values"] for state in ours] == [it.values for it in file_source.history("long")]


def test_options_choose_threads_items_and_their_owner(shell, source, start_server):
    source.ask("ann:1", "ann:2", "ann_3", "bo", "cy")
    with source.store() as store:
        for namespace in ("users", "ann"), ("users", "ann", "old"), ("users", "anna"):
            store.put(namespace, "drink", {"likes": "tea"})
    command = "import", source.url, "--graph", "approval"
    shell.env["STEPWIRE_API_KEYS"] = f"ann:{API_KEY}"
    refused = shell.pipe(*command)
    assert refused.returncode == 2 and "with --owner" in refused.stderr

    choices = "--prefix", "ann:", "--thread", "bo", "--thread", "nil", "--namespace", "users.ann"
    done = shell.pipe(*command, *choices, "--owner", "ann")
    assert done.stdout == "Threads: 3 imported, 1 not imported.\nItems: 2 imported.\n", done
    assert done.returncode == 1 and "Thread 'nil': It is not in the source." in done.stderr
    done = shell.pipe(*command, "--thread", "cy", "--owner", "jwt:cy")
    assert done.stdout == "Threads: 1 imported.\nItems: none.\n"

    server = start_server(api_keys=f"ann:{API_KEY}")
    server.http.headers["x-api-key"] = API_KEY
    assert ids(server) == ["bo", "ann:2", "ann:1"]


def test_items_keep_their_times_and_the_later_put_stays(shell, source, start_server):
    with source.store() as store:
        for key in "old", "edited", "expired":
            store.put(("a", "b"), key, {"n": 1, "text": "é"}, ttl=None if key == "old" else 60)
        store.put(("a",), "k" * 2001, {})
    source.sql(
        "UPDATE store SET created_at = '2020-01-02 03:04:05+00:00', "
        "updated_at = '2021-01-02 03:04:05+00:00';"
        "UPDATE store SET expires_at = '2022-01-01 00:00:00+00:00' WHERE key = 'expired'"
    )
    done = shell.pipe("import", source.url)
    assert done.stdout == "Threads: none.\nItems: 1 not imported, 1 expired, 2 imported.\n", done
    assert done.returncode == 1 and "exceed 2000 bytes" in done.stderr

    def read(key):
        return server.get("/langgraph/store/items", namespace="a.b", key=key)

    server = start_server()
    old = read("old")
    assert old["value"] == {"n": 1, "text": "é"}
    assert (old["created_at"][:19], old["updated_at"][:4]) == ("2020-01-02T03:04:05", "2021")
    edit = {"namespace": ["a", "b"], "key": "edited", "value": {"n": 2}}
    assert server.http.put("/langgraph/store/items", json=edit).is_success
    server.stop()
    with source.store() as store:
        store.put(("a", "b"), "old", {"n": 3})
    done = shell.pipe("import", source.url, "--namespace", "a.b")
    assert done.stdout.endswith("Items: 1 expired, 1 imported, 1 already here.\n")
    server.start()
    assert (read("old")["value"], read("edited")["value"]) == ({"n": 3}, {"n": 2})
