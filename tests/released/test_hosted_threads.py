"""What becomes of a hosted thread whose graph has changed, or whose run is rolled back."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.released import harness
from tests.released.harness import CREDENTIALS, PROJECT, SETS, ProjectServer, Sqlite, load_answers
from tests.released.test_released import ENDINGS, finish
from tests.support.server import PATIENCE, until

pytest.importorskip("langgraph")

RELEASE = SETS / "c920061"


@pytest.fixture
def database(tmp_path):
    copy = Sqlite(tmp_path)
    copy.restore(RELEASE)
    return copy


@pytest.fixture
def serve(tmp_path, database, gates, monkeypatch):
    """Makes a server whose project has these lines added."""

    def make(lines=""):
        project = shutil.copytree(PROJECT, tmp_path / "project", dirs_exist_ok=True)
        (project / "graphs.py").write_text((PROJECT / "graphs.py").read_text() + lines)
        monkeypatch.setattr(harness, "PROJECT", project)
        return ProjectServer(tmp_path, database, gates, **CREDENTIALS)

    gates.shut(*load_answers(RELEASE, database)["held"])
    return make


def thread_of(server, name):
    """Also makes the server's client that thread's owner."""
    for owner in ("alice", "bob"):
        server.act_as(owner)
        if (response := server.http.get(f"/threads/{name}")).is_success:
            return response.json()
    raise AssertionError(name)


def still_hosted(database):
    with closing(sqlite3.connect(database.url.removeprefix("sqlite:///"))) as db:
        rows = db.execute("SELECT address FROM stepwire_threads WHERE engine = 'langgraph'")
        return {address.rpartition("/")[2] for (address,) in rows}


def test_a_thread_goes_on_after_its_graph_is_ported(serve, gates):
    ported = "hosted_nested, hosted_fan, hosted_line = native_nested, native_fan, native_line\n"
    with serve(ported) as server:
        gates.open("hosted-crashed/work1")
        for scene in ("subgraph", "sends", "breakpoint", "forked", "crashed"):
            finish(server, thread_of(server, f"hosted-{scene}"), ENDINGS[scene])
    assert not gates.visits["hosted-subgraph/quote"] + gates.visits["hosted-crashed/work0"]


def test_a_rollback_undoes_what_a_run_wrote_before_the_conversion(serve, gates):
    with serve() as server:
        gates.wait_for("hosted-crashed/work1")
        holder = server.get("/runs", thread_id=thread_of(server, "hosted-crashed")["thread_id"])
        cancel = f"/runs/{holder['runs'][0]['run_id']}/cancel"
        assert server.post(cancel, {"rollback": True}, wait=PATIENCE)["status"] == "cancelled"
        assert server.get("/threads/hosted-crashed/history")["checkpoints"] == []


def test_a_thread_that_cannot_be_converted_is_left_for_a_server_that_can(serve, database):
    no_reader = "import sys\nsys.modules['stepwire_server.graphs.hosted.saver'] = None\n"
    with serve(no_reader) as server:
        thread = thread_of(server, "hosted-chat")
        refusal = server.http.get("/threads/hosted-chat/state")
        assert refusal.status_code == 409
        assert "thread_not_convertible" in refusal.text
        run = server.run(thread["graph"], {}, thread_id="hosted-chat")
        assert (run["status"], run["error"]["type"]) == ("error", "ThreadNotConvertible")
    assert "hosted-chat" in still_hosted(database)
    with serve() as server:
        until(lambda: not still_hosted(database))
        thread_of(server, "hosted-chat")
        assert server.get("/threads/hosted-chat/state")["values"]["messages"]
