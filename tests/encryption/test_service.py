"""Servers with keys, seen through their API and through their databases' files."""

import json
from pathlib import Path

import pytest

from stepwire_server import SqlSaver
from tests.cluster.support import Cluster, freeze, start_steps, wake
from tests.encryption.support import NEW, OLD, Inspector, prefix_of, stepwire

PLANTED = "planted-in-every-value"
GRAPHS = Path(__file__).with_name("graphs.py")


@pytest.fixture(autouse=True)
def project(tmp_path):
    graphs = {name: f"{GRAPHS}:{name}" for name in ("asking", "failing", "environment")}
    (tmp_path / ".env").touch()
    (tmp_path / "stepwire.json").write_text(json.dumps({"graphs": graphs, "env": ".env"}))


def post_once(server):
    options = {"config": {"configurable": {"note": PLANTED}}, "thread_id": "chat"}
    body = {"graph": "asking", "input": {"text": PLANTED}, **options}
    response = server.http.post("/runs?wait=60", json=body, headers={"Idempotency-Key": "once"})
    assert response.is_success, response.text
    return response.json()


def plant(server):
    server.post("/langgraph/threads", {"thread_id": "chat", "metadata": {"note": PLANTED}})
    assert PLANTED in str(server.run("failing", {"text": PLANTED})["error"])
    return post_once(server)


def check_and_resume(server, paused):
    assert post_once(server) == paused
    assert server.get("/threads/chat")["metadata"]["note"] == PLANTED
    assert paused["interrupts"][0]["value"] == PLANTED
    assert any(PLANTED in str(frame.data) for frame in server.follow(paused))
    output = server.resume(paused, resume=PLANTED)["output"]
    assert output["answer"] == output["remembered"] == PLANTED
    assert output["large"].endswith(PLANTED)


def test_nothing_is_stored_in_plain_and_all_reads_back(request, start_server, new_database):
    url = new_database()
    server, stored = start_server(url, encryption_key=NEW), Inspector(request, url)
    paused = plant(server)
    check_and_resume(server.restart(), paused)
    server.kill()
    assert stored.files_with(PLANTED) == []
    assert stored.prefixes() == {prefix_of(NEW)}


def test_the_command_leaves_no_plain_text_in_the_files(request, start_server, new_database):
    url = new_database()
    server, stored = start_server(url), Inspector(request, url)
    paused = plant(server)
    gone = server.run("failing", {"text": PLANTED})
    server.http.delete(f"/threads/{gone['thread_id']}").raise_for_status()
    assert "Stop every server" in stepwire("encrypt", url=url, key=NEW).stderr
    server.kill()
    if url.startswith("postgres"):
        stored.sql("ANALYZE")
    assert stored.files_with(PLANTED)

    done = stepwire("encrypt", url=url, key=NEW)
    assert done.returncode == 0, done.stderr
    assert stored.files_with(PLANTED) == []
    check_and_resume(start_server(url, encryption_key=NEW), paused)


@pytest.mark.parametrize(
    "command", ["serve --port 0", "worker --port 0", "migrate", "run failing", "encrypt"]
)
def test_a_missing_or_wrong_key_stops_a_command_before_it_migrates(
    request, postgres, tmp_path, command
):
    url = postgres.create_database() if "worker" in command else f"sqlite:///{tmp_path}/s.db"
    SqlSaver(url, encryption_key=OLD).close()
    stored = Inspector(request, url)
    stored.sql("UPDATE stepwire_version SET version_num = '0002'")  # A migration is now due.
    for key, message in ((None, "STEPWIRE_ENCRYPTION_KEY"), (NEW, "key that was not given")):
        done = stepwire(*command.split(), url=url, key=key, folder=tmp_path)
        assert done.returncode != 0
        assert message in done.stderr
        assert "Traceback" not in done.stderr
    assert stored.sql("SELECT version_num FROM stepwire_version") == ["0002"]
    assert stored.sql("SELECT id FROM stepwire_keys") == [prefix_of(OLD)[2:]]


def test_an_executor_does_not_get_the_key(request, start_server, tmp_path):
    (tmp_path / ".env").write_text(f"STEPWIRE_ENCRYPTION_KEY={NEW}\nOTHER=1\n")
    server = start_server()
    variables = server.run("environment", {})["output"]["variables"]
    assert "OTHER" in variables
    assert "STEPWIRE_ENCRYPTION_KEY" not in variables
    assert Inspector(request, server.settings["database_url"]).prefixes() == {prefix_of(NEW)}


def test_a_worker_executes_what_another_member_encrypted(request, tmp_path, postgres, gates):
    with Cluster(tmp_path, postgres, encryption_key=NEW) as cluster:
        front = cluster.front(gates)
        cluster.worker()
        run = start_steps(front, gates, held_in="b")
        front.post(f"/runs/{run['run_id']}/drain", {"reason": PLANTED})
        front.post(f"/runs/{run['run_id']}/cancel")
        assert front.wait(run)["status"] == "cancelled"
        gates.open("b")
        assert front.resume(run)["output"]["log"] == ["a", "b", "c"]
        stored = Inspector(request, cluster.url)
        assert stored.files_with(PLANTED) == []
        assert stored.prefixes() == {prefix_of(NEW)}
    cluster.assert_nothing_went_wrong()


def test_a_member_that_was_cut_off_while_the_key_changed_stops(request, tmp_path, postgres):
    with Cluster(tmp_path, postgres) as cluster:
        stale = cluster.server()
        freeze(stale)
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        cluster.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
        assert stepwire("encrypt", url=cluster.url, key=NEW).returncode == 0
        stale.send_and_leave("POST", "/langgraph/threads", {"metadata": {"note": PLANTED}})
        wake(stale)
        stale.wait_for_log("The database has a new encryption key")
        assert stale.wait_for_exit() == 1
        assert Inspector(request, cluster.url).values() == []
