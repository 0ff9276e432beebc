"""A server answers for runs that another process executes, with notifications and without."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.cluster.support import NO_POLLING, TAKEOVER, Cluster
from tests.service.helpers import payloads, read_until
from tests.support.gates import Gates
from tests.support.server import until

SWALLOW_NOTIFICATIONS = """
    CREATE FUNCTION public.pg_notify(text, text) RETURNS void LANGUAGE sql AS '';
    DO $$ BEGIN
      EXECUTE format('ALTER DATABASE %I SET search_path = public, pg_catalog', current_database());
    END $$
"""


@pytest.fixture(scope="module", params=["notified", "every notification lost"])
def cluster(request, tmp_path_factory, postgres):
    notified = request.param == "notified"
    takeover = NO_POLLING if notified else TAKEOVER
    with Cluster(tmp_path_factory.mktemp("any"), postgres, takeover_seconds=takeover) as members:
        if not notified:
            members.sql(SWALLOW_NOTIFICATIONS)
        yield members
    members.assert_nothing_went_wrong()


@pytest.fixture(scope="module")
def worker(cluster):
    return cluster.worker()


@pytest.fixture(scope="module")
def front(cluster, worker):
    with closing(Gates()) as plug:
        yield cluster.front(plug)


def held_in_b(front, gates, **fields):
    gates.shut("b")
    run = front.submit("steps", {"port": gates.port}, durability="sync", **fields)
    gates.wait_for("b")
    return run


def test_a_stream_is_live_and_equals_its_replay(front, gates):
    gates.shut("a", "b")
    run = front.submit("steps", {"port": gates.port}, stream_mode="custom")
    frames = front.follow(run)
    seen = [next(frames)]
    gates.open("a")
    seen.append(next(frames))
    assert payloads(seen, "custom") == ["in a", "in b"]
    gates.open("b")
    seen += frames
    assert seen[-1].data["status"] == "success"
    assert seen == list(front.follow(run))


def test_a_flood_of_events_arrives_whole(front):
    run = front.submit("flood", {"count": 20_000, "size": 10}, stream_mode="custom")
    ids = [frame.id for frame in front.follow(run)]
    assert len(ids) == 20_001
    assert ids == sorted(set(ids))


def test_a_paused_run_is_resumed(front):
    paused = front.run("approval", {})
    assert paused["status"] == "interrupted"
    assert front.resume(paused, resume="yes")["output"]["log"] == ["yes", "act"]


def test_a_drain_reaches_the_worker(front, gates):
    run = held_in_b(front, gates)
    front.post(f"/runs/{run['run_id']}/drain")
    # The worker acts on all requests together, so it has heard this one once it obeys the next.
    gates.shut("add")
    later = front.submit("counter", {"port": gates.port})
    gates.wait_for("add")
    front.post(f"/runs/{later['run_id']}/cancel")
    assert front.wait(later)["status"] == "cancelled"
    gates.open("b")
    assert front.wait(run)["status"] == "drained"
    assert gates.visits["c"] == 0
    assert front.resume(run)["output"]["log"] == ["a", "b", "c"]


def test_a_cancel_reaches_the_worker(front, gates):
    run = held_in_b(front, gates)
    front.post(f"/runs/{run['run_id']}/cancel")
    ended = front.wait(run)
    assert (ended["status"], ended["output"]["log"]) == ("cancelled", ["a"])


def test_a_newer_run_interrupts_one_on_the_worker(front, gates):
    run = held_in_b(front, gates)
    newer = front.run("steps", {}, thread_id=run["thread_id"], if_busy="rollback")
    assert newer["output"]["log"] == ["a", "b", "c"]
    assert front.wait(run)["status"] == "cancelled"


def test_deleting_a_thread_stops_its_run_on_the_worker(front, worker, gates):
    run = held_in_b(front, gates)
    assert front.http.delete(f"/threads/{run['thread_id']}").is_success
    worker.wait_for_log(f"Run {run['run_id']} stops here")


def test_a_threads_runs_go_in_order(front):
    runs = [front.submit("echo", {"value": number}, thread_id="ordered") for number in range(10)]
    assert front.wait(runs[-1])["output"]["log"] == list(range(10))


def test_more_changes_than_fit_one_notification(front):
    def run(number):
        return front.run("counter", {}, thread_id=f"{number}{'語' * 80}")["status"]

    with ThreadPoolExecutor(64) as pool:
        assert set(pool.map(run, range(64))) == {"success"}


def test_what_happened_while_nobody_listened_is_found(cluster, front, gates):
    run = held_in_b(front, gates, stream_mode="custom")
    frames = front.follow(run)
    read_until(frames, "in b")
    listeners = "pg_stat_activity WHERE datname = current_database() AND query = 'SELECT'"
    until(lambda: cluster.sql(f"SELECT count(*) FROM {listeners}") == "2")
    cluster.sql(f"SELECT pg_terminate_backend(pid) FROM {listeners}")
    front.post(f"/runs/{run['run_id']}/cancel")
    assert list(frames)[-1].data["status"] == "cancelled"


def test_a_worker_answers_only_health_checks(worker):
    assert worker.get("/ready") == {"status": "ok"}
    assert worker.http.get("/runs").status_code == 404
