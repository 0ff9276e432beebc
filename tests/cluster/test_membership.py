"""Processes that join and leave, and what each takes."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from threading import Event

import httpx

from stepwire_server.storage.migrate import MIGRATION_LOCK
from tests.cluster.support import NO_POLLING
from tests.support.server import Server, until


def test_servers_that_start_together_migrate_once(cluster):
    with cluster.holding(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"):
        servers = [cluster.member().spawn() for _ in range(3)]
        cluster.wait_for_lock_waiters(3)
    for server in servers:
        server.wait_for_log("Listening on")
        assert server.run("counter", {})["status"] == "success"
    assert cluster.sql("SELECT count(*) FROM stepwire_version") == "1"


def test_a_rolling_restart_under_load_loses_nothing_and_repeats_no_node(cluster, gates):
    cluster.settings["takeover_seconds"] = NO_POLLING  # Every run must be handed on, not found.
    servers = [cluster.server() for _ in range(3)]
    done, numbers = Event(), count()

    def run_to_its_end(number):
        """As behind a load balancer: whatever one server doesn't answer goes to the next."""
        request = {"graph": "steps", "input": {"port": gates.port}}
        for turn in count(number):
            with suppress(httpx.TransportError):
                answer = servers[turn % 3].http.post(
                    "/runs?wait=50", json=request, headers={"idempotency-key": str(number)}
                )
                assert answer.is_success, answer.text
                assert answer.elapsed.total_seconds() < 50, "Nobody heard that the run had ended."
                if answer.json()["ended_at"]:
                    return answer.json()
        raise AssertionError

    def client():
        return [run_to_its_end(next(numbers)) for _ in iter(done.is_set, True)]

    with ThreadPoolExecutor(12) as pool:
        clients = [pool.submit(client) for _ in range(12)]
        try:
            for server in servers:
                gates.wait_for("c", gates.visits["c"] + 24)
                gates.shut("b")
                until(lambda: gates.visits["b"] - gates.visits["c"] == 12)
                server.process.terminate()
                server.wait_for_log("Draining")
                gates.open("b")
                assert server.wait_for_exit() == 0
                assert "Traceback" not in server.log
                server.start()
        finally:
            done.set()
            gates.open("b")
    runs = [run for client in clients for run in client.result()]
    assert all(run["output"]["log"] == ["a", "b", "c"] for run in runs)
    assert gates.visits == Counter(dict.fromkeys("abc", len(runs)))
    assert cluster.sql("SELECT count(*) FROM stepwire_runs") == str(len(runs))
    assert any(run["attempt"] > 1 for run in runs)


def test_a_worker_takes_no_more_than_max_running_runs(cluster, gates):
    server = cluster.server(max_running_runs=2)
    gates.shut("add")
    runs = [server.submit("counter", {"port": gates.port}) for _ in range(7)]
    cluster.worker(max_running_runs=3)
    gates.wait_for("add", 5)
    until(lambda: cluster.job(runs[4], "heartbeat > updated + interval '1 s'") == "t")
    assert [cluster.job(run) for run in runs] == 5 * ["picked"] + 2 * ["queued"]
    assert gates.visits["add"] == 5
    gates.open("add")
    assert {server.wait(run)["status"] for run in runs} == {"success"}
    until(lambda: cluster.sql("SELECT count(*) FROM stepwire_pgqueuer") == "0")


def test_a_run_waits_for_a_worker_that_serves_its_graph(cluster, gates):
    front = cluster.front(gates)
    cluster.worker(graphs=["counter"])
    run = front.submit("steps", {})
    assert front.run("counter", {})["status"] == "success"
    assert cluster.job(run) == "queued"
    cluster.worker(graphs=["steps"])
    assert front.wait(run)["status"] == "success"


def test_a_lone_server_and_a_cluster_finish_each_others_runs(cluster, gates):
    alone, member = cluster.member(("serve",), max_running_runs=1).start(), cluster.member()
    gates.shut("a", "b", "c")
    runs = [alone.submit("steps", {"port": gates.port}, durability="sync") for _ in range(2)]
    gates.wait_for("a")
    alone.kill()
    gates.open("a")

    member.start()
    gates.wait_for("b", 2)
    runs.append(member.submit("steps", {}, thread_id=runs[0]["thread_id"]))
    member.kill()
    gates.open("b")
    gates.open("c")

    alone.start()
    assert [len(alone.wait(run)["output"]["log"]) for run in runs] == [3, 3, 6]
    assert alone.stop() == 0

    member.start()
    until(lambda: cluster.sql("SELECT count(*) FROM stepwire_pgqueuer") == "0")
    assert gates.visits["c"] == len(runs)


def test_a_lone_server_and_a_cluster_keep_each_other_out(cluster):
    alone, member = cluster.member(("serve",)), cluster.member()
    for first, second in ((alone, member), (member, alone)):
        first.start()
        assert second.spawn().wait_for_exit() != 0
        assert "Another server is already using the database" in second.log
        assert first.stop() == 0


def test_pgqueuers_own_environment_variables_change_nothing(cluster):
    env = {"PGQUEUER_PREFIX": "other_", "QUEUE_TABLE": "not a name", "DURABILITY": "volatile"}
    assert cluster.server(env=env).run("counter", {})["status"] == "success"
    persistence = "SELECT relpersistence FROM pg_class WHERE relname = 'stepwire_pgqueuer'"
    assert cluster.sql(persistence) == "p"


def test_a_cluster_is_refused_on_sqlite(tmp_path):
    server = Server(tmp_path, "sqlite:///stepwire.db", command=("serve", "--cluster"))
    with server.http:
        assert server.spawn().wait_for_exit() != 0
    assert "A cluster needs PostgreSQL" in server.log
    assert "Traceback" not in server.log
    assert not (tmp_path / "stepwire.db").exists()


def test_a_lone_server_finds_a_run_whose_acceptance_outlived_the_last(cluster):
    first, second = (cluster.member(("serve",)) for _ in range(2))
    body = {"graph": "counter", "input": {}, "thread_id": "late", "metadata": {"team": 1}}
    first.start()
    with cluster.holding("LOCK stepwire_labels"):
        first.send_and_leave("POST", "/runs", body)
        cluster.wait_for_lock_waiters(1)
        first.kill()
        second.start()
    assert second.run("counter", {}, thread_id="late")["status"] == "success"
