"""Connections to PostgreSQL that break at the worst moment."""

from contextlib import closing

import pytest

from tests.service.helpers import refusal
from tests.support.faulty_proxy import FaultyProxy
from tests.support.server import until

LOCK_HOLDERS = """SELECT pid FROM pg_locks JOIN pg_database ON database = oid
    WHERE locktype = 'advisory' AND granted AND datname = current_database()"""


@pytest.fixture
def proxy(postgres):
    with closing(FaultyProxy(postgres.port)) as running:
        yield running


@pytest.fixture
def url(postgres):
    return postgres.create_database()


@pytest.fixture
def server(start_server, postgres, proxy, url, config):
    return start_server(url.replace(str(postgres.port), str(proxy.port)), config=config)


def test_a_run_whose_acceptance_is_in_doubt_runs_once(server, proxy, gates):
    body, key = {"graph": "counter", "input": {"port": gates.port}}, {"idempotency-key": "once"}
    proxy.lose_the_answer_to(b"counter")
    assert refusal(server.http.post("/runs", json=body, headers=key)) == (503, "unavailable")
    gates.wait_for("add")
    run = server.http.post("/runs?wait=60", json=body, headers=key).json()
    assert (run["output"]["total"], gates.visits) == (1, {"add": 1})


def test_a_cancel_in_doubt_takes_effect(server, proxy, gates):
    gates.shut("add")
    run = server.submit("counter", {"port": gates.port}, durability="exit", stream_mode="custom")
    gates.wait_for("add")
    proxy.lose_the_answer_to(b"keep")
    assert server.http.post(f"/runs/{run['run_id']}/cancel").status_code == 503
    assert server.wait(run)["status"] == "cancelled"


def test_a_server_takes_its_lock_back_from_its_own_lost_session(server, proxy, postgres, url):
    lost = postgres.sql(url, LOCK_HOLDERS)
    proxy.cut_off_clients()
    until(lambda: postgres.sql(url, LOCK_HOLDERS) not in (lost, ""))
    assert server.run("counter", {})["status"] == "success"
    assert server.get("/ready") == {"status": "ok"}


def test_a_connection_lost_inside_a_transaction_does_not_keep_its_locks(server, proxy, gates):
    gates.shut("add")
    first = server.submit("counter", {"port": gates.port})
    gates.wait_for("add")
    queued = server.submit("counter", {"port": gates.port}, thread_id=first["thread_id"])
    proxy.lose_the_answer_to(b"ORDER BY stepwire_runs.number")  # The release of the next run.
    gates.open("add")
    assert server.wait(queued)["output"]["total"] == 2


def test_a_server_is_not_ready_for_as_long_as_its_database_is_read_only(server, postgres, url):
    def set_read_only(value):
        name = url.rpartition("/")[2]
        sessions = f"pg_stat_activity WHERE datname = '{name}'"
        statements = (
            f"ALTER DATABASE {name} SET default_transaction_read_only = {value}",
            f"SELECT pg_terminate_backend(pid, 5000) FROM {sessions}",
        )
        for statement in statements:
            postgres.sql(postgres.url("postgres"), statement)

    set_read_only(True)
    for _ in range(2):
        assert server.http.post("/runs", json={"graph": "counter", "input": {}}).status_code == 503
        assert server.http.get("/ready").status_code == 503
    set_read_only(False)
    until(lambda: server.http.get("/ready").status_code == 200)


def test_nothing_builds_on_a_run_that_a_failover_has_lost(server, postgres, url):
    def lose(table, condition):
        postgres.sql(url, f"DELETE FROM stepwire_{table} WHERE {condition}")

    server.run("echo", {"value": "kept " * 200}, thread_id="chat")
    postgres.sql(url, "CREATE TABLE standby AS TABLE stepwire_threads")
    documents = postgres.sql(url, "SELECT max(number) FROM stepwire_documents")
    server.run("echo", {"value": "lost " * 200}, thread_id="chat")
    for loss in (("runs", "number > 1"), ("events", "run_number > 1"), ("records", "epoch > 1")):
        lose(*loss)
    lose("documents", f"number > {documents}")
    lose("threads", "true; INSERT INTO stepwire_threads TABLE standby")

    server.post("/threads/chat/state", {"values": {"log": ["edit"]}})
    run = server.run("echo", {"value": "new"}, thread_id="chat")
    server.restart()
    expected = ["kept " * 200, "edit", "new"]
    assert server.wait(run)["output"]["log"] == expected
    assert server.get("/threads/chat/state")["values"]["log"] == expected
