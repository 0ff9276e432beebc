"""One owner's backlog neither locks out another owner nor holds them up."""

from contextlib import contextmanager

import pytest

from tests.access.people import ALICE, BOB, CREDENTIALS, bearer
from tests.service.helpers import refusal
from tests.support.server import until


@pytest.fixture(params=["alone", "in a cluster"])
def shared_server(request, start_server, config):
    def start(**settings):
        if request.param == "in a cluster":
            url = request.getfixturevalue("postgres").create_database()
            settings |= {"database_url": url, "cluster": True}
        server = start_server(config=config, **CREDENTIALS, **settings)
        server.http.headers.update(bearer(ALICE))
        return server

    return start


@contextmanager
def as_bob(server):
    server.http.headers.update(bearer(BOB))
    yield
    server.http.headers.update(bearer(ALICE))


def post_counter(server, **fields):
    return server.http.post("/runs", json={"graph": "counter", "input": {}, **fields})


def queue_behind_a_question(server, gates, number):
    gates.shut("a")
    asking = server.submit("nested", {"port": gates.port}, thread_id="t")
    gates.wait_for("a")
    answers = [post_counter(server, thread_id="t") for _ in range(number)]
    gates.open("a")
    assert server.wait(asking)["status"] == "interrupted"
    return answers


def test_a_full_queue_refuses_only_its_owner(shared_server, gates):
    server = shared_server(max_queued_runs=3)
    *accepted, refused = queue_behind_a_question(server, gates, 4)
    assert [answer.status_code for answer in accepted] == [201] * 3
    assert refusal(refused) == (429, "queue_full")
    with as_bob(server):
        assert server.run("counter", {})["status"] == "success"


def test_all_owners_together_have_a_limit_too(shared_server, gates):
    server = shared_server(max_total_queued_runs=2)
    refused = queue_behind_a_question(server, gates, 3)[-1]
    assert "all owners" in refused.json()["detail"]


def test_a_thread_whose_runs_wait_behind_a_question_expires(shared_server, gates):
    server = shared_server(thread_ttl_seconds=1)
    queue_behind_a_question(server, gates, 2)
    until(lambda: server.http.get("/threads/t").status_code == 404)
    assert server.get("/runs")["runs"] == []


def test_a_light_owner_starts_at_once_behind_a_backlog(shared_server, gates):
    server = shared_server(max_running_runs=10)
    gates.shut("add")
    backlog = [server.submit("counter", {"port": gates.port}) for _ in range(25)]
    gates.wait_for("add", 9)
    with as_bob(server):
        assert server.run("counter", {})["status"] == "success"
    assert gates.visits["add"] == 9
    gates.open("add")
    assert {server.wait(run)["status"] for run in backlog} == {"success"}


def test_a_light_owner_gets_one_of_the_next_places(shared_server, gates):
    server = shared_server(max_running_runs=1)
    gates.shut("add")
    backlog = [server.submit("counter", {"port": gates.port}) for _ in range(10)]
    with as_bob(server):
        light = server.submit("counter", {})
        gates.open("add")
        started_at = server.wait(light)["started_at"]
    assert started_at < server.wait(backlog[2])["started_at"]
