"""The life of a run's job: who makes it, who may end it, and what a worker leaves to others."""

import json
from uuid import uuid4

from stepwire.codec import encode
from stepwire_server.model import OPTIONS_VERSION
from tests.cluster.support import NO_POLLING, TAKEOVER, start_steps
from tests.support.server import until

PICKS = "SELECT count(*) FROM stepwire_pgqueuer_log WHERE status = 'picked'"


def set_options(cluster, run, options):
    stored = f"decode('{encode(options).hex()}', 'hex')"
    cluster.sql(f"UPDATE stepwire_runs SET options = {stored} WHERE id = '{run['run_id']}'")


def wait_for_postponement(cluster, run):
    """Returns the time, in seconds, until which the job is next put off."""
    due = "extract(epoch FROM execute_after)"
    earlier = cluster.job(run, due)
    until(lambda: cluster.job(run, due) != earlier)
    return float(cluster.job(run, due))


def test_a_job_is_written_by_the_transaction_that_accepts_its_run(cluster, gates):
    run = cluster.front(gates).submit("counter", {})
    transaction = cluster.sql(f"SELECT xmin FROM stepwire_runs WHERE id = '{run['run_id']}'")
    assert cluster.job(run, "xmin") == transaction


def test_a_worker_leaves_alone_a_job_that_another_has_taken(cluster, gates):
    server = cluster.server(takeover_seconds=NO_POLLING)
    gates.shut("a", "add")
    ending, draining = (server.submit(name, {"port": gates.port}) for name in ("counter", "steps"))
    gates.wait_for("a")
    gates.wait_for("add")
    heir = str(uuid4())
    cluster.sql(f"UPDATE stepwire_pgqueuer SET queue_manager_id = '{heir}'")
    gates.open("add")
    assert server.wait(ending)["status"] == "success"
    server.process.terminate()
    server.wait_for_log("Draining")
    gates.open("a")
    assert server.wait_for_exit() == 0
    assert [cluster.job(run, "queue_manager_id") for run in (ending, draining)] == [heir, heir]


def test_a_job_is_requeued_at_once_while_its_run_is_open_and_deleted_after(cluster, gates):
    server = cluster.server(takeover_seconds=NO_POLLING, grace_seconds=0)
    run = start_steps(server, gates, held_in="b")
    job_id = cluster.job(run, "id")
    assert server.stop() == 0
    assert cluster.job(run, "id, status, execute_after <= now()") == f"{job_id}|queued|t"
    gates.open("b")
    assert server.start().wait(run)["status"] == "success"
    until(lambda: not cluster.job(run))


def test_a_run_goes_on_under_the_same_job_when_its_executor_dies(cluster, gates):
    server = cluster.server(takeover_seconds=NO_POLLING, max_running_runs=1)
    run = start_steps(server, gates, held_in="b")
    waiting = server.submit("counter", {})
    picked_at = cluster.job(run, "updated")
    (executor,) = server.executors()
    executor.kill()
    gates.wait_for("b", 2)
    assert (cluster.job(run, "updated"), cluster.job(waiting)) == (picked_at, "queued")
    gates.open("b")
    assert server.wait(run)["output"]["log"] == ["a", "b", "c"]
    assert server.wait(waiting)["status"] == "success"


def test_a_run_whose_graph_a_reload_removes_goes_to_another_worker(cluster, gates):
    cluster.settings["takeover_seconds"] = NO_POLLING
    server = cluster.member(("serve", "--cluster", "--reload")).start()
    run = start_steps(server, gates, held_in="b")
    config = server.settings["config"]
    graphs = json.loads(config.read_text())["graphs"]
    config.write_text(json.dumps({"graphs": {"counter": graphs["counter"]}}))
    server.wait_for_log("Reloaded")
    gates.open("b")
    until(lambda: cluster.job(run) == "queued")
    assert server.run("counter", {})["status"] == "success"
    assert cluster.sql(f"{PICKS} AND entrypoint = 'steps'") == "1"
    cluster.worker()
    assert server.wait(run)["output"]["log"] == ["a", "b", "c"]


def test_a_newer_releases_run_is_put_off_and_holds_up_no_other(cluster, gates):
    front = cluster.front(gates)
    run = front.submit("counter", {})
    set_options(cluster, run, {"version": OPTIONS_VERSION + 1})
    cluster.worker(max_running_runs=1)
    first, second = (wait_for_postponement(cluster, run) for _ in range(2))
    assert second - first >= TAKEOVER / 10
    assert front.run("counter", {})["status"] == "success"
    assert front.get(f"/runs/{run['run_id']}")["attempt"] == 0
    set_options(cluster, run, {})
    assert front.wait(run)["status"] == "success"


def test_putting_off_a_job_wakes_no_other_worker(cluster, gates):
    front = cluster.front(gates)
    run = front.submit("counter", {})
    set_options(cluster, run, {"version": OPTIONS_VERSION + 1})
    with cluster.listening() as heard:
        cluster.worker()
        wait_for_postponement(cluster, run)
    assert not heard


def test_pgqueuer_keeps_no_history(cluster):
    server = cluster.server()
    assert server.run("counter", {})["status"] == "success"
    until(lambda: cluster.sql("SELECT count(*) FROM stepwire_pgqueuer_log") == "0")
    assert cluster.sql("SELECT count(*) FROM stepwire_pgqueuer_statistics") == "0"
