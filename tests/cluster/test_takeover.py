"""Workers that are killed, frozen, blocked or cut off."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

from tests.cluster.support import Cluster, freeze, start_steps, wake
from tests.service.helpers import payloads
from tests.support.faulty_proxy import FaultyProxy
from tests.support.postgres import Postgres
from tests.support.server import until

STORED = "SELECT (SELECT count(*) FROM stepwire_records), (SELECT count(*) FROM stepwire_events)"


def test_a_killed_workers_run_goes_on_elsewhere_and_its_stream_with_it(cluster, gates):
    front, doomed = cluster.front(gates), cluster.worker()
    run = start_steps(front, gates, held_in="b")
    frames = front.follow(run)
    seen = [next(frames), next(frames)]
    cluster.worker()
    doomed.kill()
    gates.open("b")
    seen += frames
    assert [frame.event for frame in seen[2:]] == ["restart", "custom", "custom", "end"]
    assert payloads(seen, "custom") == ["in a", "in b", "in b", "in c"]
    assert front.wait(run)["output"]["log"] == ["a", "b", "c"]
    assert [gates.visits[node] for node in "abc"] == [1, 2, 1]
    until(lambda: not cluster.job(run))


def test_a_woken_worker_writes_nothing_and_its_run_survives_the_next_kill(cluster, gates):
    sleeper = cluster.server()
    run = start_steps(sleeper, gates, held_in="b")
    heir = cluster.server()
    freeze(sleeper)
    gates.wait_for("b", 2)
    gates.shut("c")
    gates.open("b")  # The sleeper will wake to a finished node, and want to store it.
    gates.wait_for("c")
    until(
        lambda: cluster.sql("SELECT count(*) FROM stepwire_events WHERE data LIKE '%in c%'") == "1"
    )
    stored = cluster.sql(STORED)

    wake(sleeper)
    sleeper.wait_for_log("stops here")
    cluster.outlast_takeover(run)
    assert cluster.sql(STORED) == stored
    assert gates.visits["c"] == 1

    heir.kill()
    gates.open("c")
    ended = sleeper.wait(run)
    assert (ended["attempt"], ended["output"]["log"]) == (3, ["a", "b", "c"])


def test_a_worker_frozen_inside_a_transaction_loses_its_locks(cluster, gates):
    sleeper = cluster.server()
    run = start_steps(sleeper, gates, held_in="b")
    heir = cluster.server()
    cluster.freeze_while_deleting(sleeper, run)
    gates.open("b")
    assert heir.wait(run)["output"]["log"] == ["a", "b", "c"]
    heir.wait_for_log("frozen or blocked")

    wake(sleeper)
    sleeper.wait_for_log("stops here")
    heir.kill()
    assert sleeper.run("counter", {})["status"] == "success"


def test_a_node_that_blocks_the_loop_runs_once(cluster, gates):
    blocked = cluster.server()
    gates.shut("hog")
    run = blocked.submit("blocking", {"port": gates.port})
    gates.wait_for("hog")
    other = cluster.server()
    queued = other.submit("blocking", {"port": gates.port}, thread_id=run["thread_id"])
    other.post(f"/runs/{queued['run_id']}/cancel")
    cluster.outlast_takeover(run)
    gates.open("hog")
    ended = other.wait(run)
    assert (ended["status"], ended["attempt"], gates.visits["hog"]) == ("success", 1, 1)


def test_a_run_that_keeps_killing_workers_ends_in_error_without_its_neighbour(cluster, gates):
    cluster.settings |= {"max_crashes": 3, "executors": 0}
    front, worker = cluster.front(gates), cluster.worker()
    gates.shut("add", "poison")
    poison = front.submit("poison", {"port": gates.port}, durability="sync")
    neighbour = front.submit("counter", {"port": gates.port}, durability="sync")
    for attempt in (1, 2, 3):
        gates.wait_for("poison", attempt)
        gates.wait_for("add", min(attempt, 2))
        gates.open("poison")
        assert worker.wait_for_exit() == -signal.SIGKILL
        gates.shut("poison")
        worker.start()
    gates.open("add")
    assert front.wait(poison)["error"]["type"] == "RunCrashed"
    assert front.wait(neighbour)["output"]["total"] == 1


def test_a_worker_whose_heartbeat_connection_falls_silent_keeps_its_runs(cluster, postgres, gates):
    with closing(FaultyProxy(postgres.port)) as proxy:
        direct_url = cluster.url.replace(str(postgres.port), str(proxy.port))
        cluster.settings["takeover_seconds"] = 10
        first = cluster.server(direct_database_url=direct_url)
        run = start_steps(first, gates, held_in="b")
        cluster.server()
        proxy.fall_silent()
        since = cluster.sql("SELECT now() + interval '1 s'")
        until(lambda: cluster.job(run, f"heartbeat > '{since}'") == "t")
        gates.open("b")
        assert (first.wait(run)["attempt"], gates.visits["b"]) == (1, 1)


def test_a_worker_that_cannot_send_heartbeats_takes_no_runs(cluster, postgres):
    with closing(FaultyProxy(postgres.port)) as proxy:
        direct_url = cluster.url.replace(str(postgres.port), str(proxy.port))
        cut_off = cluster.server(direct_database_url=direct_url)
    cut_off.wait_for_log("heartbeats can't be sent")
    run = cut_off.submit("counter", {})
    assert cut_off.get(f"/runs/{run['run_id']}", wait=1)["status"] == "pending"
    assert cluster.server().wait(run)["status"] == "success"


def test_a_database_outage_takes_no_run_from_a_live_worker(tmp_path, postgres, gates):
    takeover = 10
    with Postgres() as database, Cluster(tmp_path, database, takeover_seconds=takeover) as cluster:
        first = cluster.server()
        run = start_steps(first, gates, held_in="b")
        second = cluster.server()
        database.stop()
        freeze(first)  # So that the second is back first, and finds a stale heartbeat.
        time.sleep(takeover)  # The outage itself.
        database.start()
        assert second.run("counter", {})["status"] == "success"
        wake(first)
        until(lambda: cluster.job(run, "heartbeat > pg_postmaster_start_time()") == "t")
        gates.open("b")
        ended = second.wait(run)
        assert (ended["attempt"], ended["output"]["log"]) == (1, ["a", "b", "c"])
    cluster.assert_nothing_went_wrong()


def test_connections_that_are_cut_under_load_lose_no_run(cluster):
    servers = [cluster.server(), cluster.server()]
    ours = "pg_stat_activity WHERE datname = current_database() AND application_name = 'stepwire'"

    def run(number):
        request = {"graph": "steps", "input": {}}
        while True:
            answer = servers[number % 2].http.post(
                "/runs?wait=50", json=request, headers={"idempotency-key": str(number)}
            )
            if answer.status_code != 503:
                return answer.json()

    with ThreadPoolExecutor(8) as pool:
        runs = [pool.submit(run, number) for number in range(200)]
        for ended in as_completed(runs[::10]):
            ended.result()
            cluster.sql(f"SELECT pg_terminate_backend(pid) FROM {ours}")
    assert [run.result().get("output") for run in runs] == 200 * [{"log": ["a", "b", "c"]}]
    until(lambda: cluster.sql("SELECT count(*) FROM stepwire_pgqueuer") == "0")
