"""Servers that are killed, stopped, or cut off from their database."""

import random
import resource
import signal
import sqlite3
from contextlib import closing, contextmanager

import psutil
import pytest

from tests.service.helpers import payloads, read_until, refusal
from tests.support.postgres import Postgres
from tests.support.server import Server


def test_after_a_kill_every_run_goes_on_and_stored_tasks_are_not_repeated(own_server, gates):
    server = own_server()
    gates.shut("right")
    run = server.submit("parallel", {"port": gates.port, "log": ["in"]}, stream_mode="updates")
    queued = server.submit("echo", {"value": "queued"}, thread_id=run["thread_id"])
    frames = server.follow(run)
    seen = next(frames)
    frames.close()
    gates.wait_for("right")
    server.run("counter", {})  # Commits are ordered, so what came before this is stored.
    checkpoint_id = server.get(f"/threads/{run['thread_id']}/state")["checkpoint_id"]
    server.kill()
    gates.open("right")
    server.start()

    assert server.wait(queued)["output"]["log"] == ["in", "left", "right", "join", "queued"]
    assert gates.visits == {"left": 1, "right": 2, "join": 1}
    assert server.wait(run)["attempt"] == 2
    restart, *rest = server.follow(run, after=seen.id)
    assert (restart.event, restart.data) == (
        "restart",
        {"attempt": 2, "reason": "crash", "checkpoint_id": checkpoint_id},
    )
    assert list(server.follow(run)) == [seen, restart, *rest]


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_an_answer_survives_a_kill_and_is_applied_once(own_server, gates, durability):
    server = own_server()
    paused = server.run("approval", {"port": gates.port}, durability=durability)
    gates.shut("act")
    run = server.post(
        f"/threads/{paused['thread_id']}/resume", {"resume": "yes", "update": {"log": ["edit"]}}
    )
    gates.wait_for("act")
    server.kill()
    gates.open("act")
    assert server.start().wait(run)["output"]["log"] == ["edit", "yes", "act"]


def test_a_run_that_keeps_killing_the_server_fails_alone(own_server, gates):
    server = own_server(max_crashes=3, executors=0)
    gates.shut("add", "poison")
    poison = server.submit("poison", {"port": gates.port})
    neighbour = server.submit("counter", {"port": gates.port})
    gates.wait_for("add")
    server.run("counter", {})
    for attempt in (1, 2, 3):
        gates.wait_for("poison", attempt)
        gates.wait_for("add", min(attempt, 2))
        gates.open("poison")
        assert server.wait_for_exit() == -signal.SIGKILL
        gates.shut("poison")
        server.start()
    gates.open("add")
    assert server.wait(poison)["error"]["type"] == "RunCrashed"
    assert server.wait(neighbour)["output"]["total"] == 1
    assert [frame.event for frame in server.follow(poison)][-1] == "end"


def test_crashes_with_progress_in_between_do_not_count(own_server, gates):
    server = own_server(max_crashes=2, executors=0)
    gates.shut("a", "b", "c")
    run = server.submit("steps", {"port": gates.port}, durability="sync")
    for node in "abc":
        gates.wait_for(node)
        server.kill()
        gates.open(node)
        server.start()
    assert server.wait(run)["output"]["log"] == ["a", "b", "c"]


def test_a_shutdown_drains_and_the_next_start_finishes(own_server, gates):
    server = own_server()
    gates.shut("b")
    run = server.submit("steps", {"port": gates.port}, stream_mode="custom")
    frames = server.follow(run)
    read_until(frames, "in b")
    server.process.terminate()
    server.wait_for_log("Draining")
    assert refusal(server.http.get("/ready")) == (503, "not_ready")
    late = server.submit("counter", {})
    gates.open("b")
    assert list(frames) == []
    assert server.wait_for_exit() == 0

    server.start()
    frames = list(server.follow(run))
    assert payloads(frames, "custom") == ["in a", "in b", "in c"]
    assert (frames[2].data["reason"], frames[-1].data["status"]) == ("shutdown", "success")
    assert gates.visits == {"a": 1, "b": 1, "c": 1}
    assert server.wait(late)["status"] == "success"


@pytest.mark.parametrize("graph", ["sync_wait", "to_thread"])
def test_a_node_that_outlasts_the_grace_period_runs_again(own_server, gates, graph):
    server = own_server(grace_seconds=0.05)
    gates.shut("wait")
    run = server.submit(graph, {"port": gates.port})
    gates.wait_for("wait")
    server.restart()
    gates.wait_for("wait", 2)
    gates.open("wait")
    assert server.wait(run)["status"] == "success"
    assert [frame.data["reason"] for frame in server.follow(run) if frame.event == "restart"] == [
        "crash"
    ]


def test_a_second_server_on_the_database_is_refused(own_server):
    first = own_server()
    second = Server(first.folder, **first.settings)
    with closing(second.http):
        assert second.spawn().wait_for_exit() == 1
    assert "Another server is already using the database" in second.log
    assert first.run("counter", {})["status"] == "success"


def rides_out(server, gates, outage):
    """During the outage requests get 503s and a run waits. After it nothing is missing."""
    gates.shut("b")
    run = server.submit("steps", {"port": gates.port}, stream_mode="custom")
    frames = server.follow(run)
    read_until(frames, "in b")
    with outage:
        gates.open("b")
        server.wait_for_log("The database is unavailable")
        refused = server.http.post("/runs", json={"graph": "counter", "input": {}})
        assert (refusal(refused), refused.headers["retry-after"]) == ((503, "unavailable"), "1")
        assert refusal(server.http.get("/ready")) == (503, "not_ready")
        assert server.get("/health") == {"status": "ok"}
    assert [frame.event for frame in frames] == ["custom", "end"]
    assert payloads(server.follow(run), "custom") == ["in a", "in b", "in c"]
    assert gates.visits == {"a": 1, "b": 1, "c": 1}
    assert server.run("counter", {})["status"] == "success"
    assert server.get("/ready") == {"status": "ok"}


@pytest.mark.usefixtures("postgres")
def test_postgres_going_away(start_server, config, gates):
    @contextmanager
    def stopped(database):
        database.stop()
        try:
            yield
            assert refusal(server.http.get("/threads")) == (503, "unavailable")
        finally:
            database.start()

    with Postgres() as database:
        server = start_server(database.create_database(), config=config)
        rides_out(server, gates, stopped(database))


def test_sqlite_being_locked_by_another_program(start_server, config, gates, tmp_path):
    @contextmanager
    def locked():
        with closing(sqlite3.connect(tmp_path / "stepwire.db")) as other:
            other.execute("BEGIN EXCLUSIVE")
            yield

    rides_out(start_server(config=config), gates, locked())


@pytest.mark.skipif(not psutil.LINUX, reason="Limits the size of another process's files.")
def test_sqlite_being_unable_to_write_to_its_disk(start_server, config, gates):
    @contextmanager
    def full_disk(process):
        limits = process.rlimit(resource.RLIMIT_FSIZE)
        process.rlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        yield
        process.rlimit(resource.RLIMIT_FSIZE, limits)

    server = start_server(config=config)
    rides_out(server, gates, full_disk(psutil.Process(server.process.pid)))
    run = server.get("/runs", graph="steps")["runs"][0]
    server.kill()
    assert server.start().wait(run) == run


def test_one_runs_bad_write_fails_no_other(postgres, start_server, config, gates):
    url = postgres.create_database()
    server = start_server(url, config=config)
    postgres.sql(url, "ALTER TABLE stepwire_records ADD CHECK (length(data) < 2000)")
    gates.shut("a")
    runs = [server.submit("failing", {"port": gates.port, "value": "mended"}) for _ in range(20)]
    gates.wait_for("a", 20)
    gates.open("a")
    bad = server.run("echo", {"value": random.Random(1).randbytes(4000).hex()})
    assert (bad["error"]["type"], list(server.follow(bad))[-1].event) == ("StorageError", "end")
    assert {server.wait(run)["status"] for run in runs} == {"success"}
    assert server.run("echo", {"value": "fine"}, thread_id=bad["thread_id"])["output"]["log"] == [
        "fine"
    ]
