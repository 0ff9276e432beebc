"""Connections to PostgreSQL that break at the worst moment."""

from contextlib import closing
from time import monotonic, sleep

import pytest

from tests.service.helpers import refusal
from tests.support.faulty_proxy import FaultyProxy
from tests.support.server import PATIENCE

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
    proxy.lose_the_answer_to(b"running")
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
    lost, deadline = postgres.sql(url, LOCK_HOLDERS), monotonic() + PATIENCE
    proxy.cut_off_clients()
    while postgres.sql(url, LOCK_HOLDERS) in (lost, ""):
        assert monotonic() < deadline
        sleep(0.1)
    assert server.run("counter", {})["status"] == "success"
    assert server.get("/ready") == {"status": "ok"}
