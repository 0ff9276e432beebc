"""Executors that die, freeze, block or grow are replaced, and their runs go on."""

import psutil
import pytest

from tests.cluster.support import Cluster
from tests.executors.helpers import executor_pid, restarts, write_config
from tests.service.helpers import payloads, read_until, refusal
from tests.support.server import PATIENCE, have_ended, until

MB = 10**6


@pytest.mark.parametrize("mishap", ["kill", "suspend"])
def test_a_run_outlives_its_executor_with_its_stream_open(own_server, gates, mishap):
    server = own_server()
    gates.shut("b")
    run = server.submit("steps", {"port": gates.port}, stream_mode="custom", durability="sync")
    frames = server.follow(run)
    read_until(frames, "in b")
    gates.wait_for("b")
    (executor,) = server.executors()
    getattr(executor, mishap)()
    gates.wait_for("b", 2)
    gates.open("b")
    restart, *rest = frames
    assert (restart.event, restart.data["reason"]) == ("restart", "crash")
    assert (payloads(rest, "custom"), rest[-1].data["status"]) == (["in b", "in c"], "success")
    assert gates.visits == {"a": 1, "b": 2, "c": 1}
    assert have_ended([executor])
    assert 'executors_replaced_total{how="crashed"} 1.0' in server.http.get("/metrics").text


def test_a_request_waits_for_the_replacement(start_server, config):
    server = start_server(config=config)
    run = server.run("counter", {})
    for _ in range(2):  # The second dies while it starts.
        until(lambda: (found := server.executors()) and not have_ended(found))
        (executor,) = server.executors()
        executor.kill()
        executor.wait(PATIENCE)
    assert len(server.get(f"/threads/{run['thread_id']}/history")["checkpoints"]) == 3


def test_only_the_guilty_fail_and_the_innocent_go_on_together(own_server, gates):
    server = own_server()
    gates.shut("add")
    innocent = [server.submit("counter", {"port": gates.port}) for _ in range(30)]
    gates.wait_for("add", 30)
    guilty = [server.submit("poison", {})]
    gates.wait_for("add", 60)
    guilty.append(server.submit("poison", {}))
    for run in guilty:
        error = server.wait(run)["error"]
        assert error["type"] == "RunCrashed"
        assert "signal 9" in error["message"]
    assert server.run("counter", {})["attempt"] == 1
    until(lambda: gates.holds("add") == 30)
    gates.open("add")
    assert {server.wait(run)["output"]["total"] for run in innocent} == {1}
    until(lambda: len(server.executors()) == 1)


@pytest.mark.parametrize("source", ["graphs.py", "hosted_graphs.py"])
def test_a_crash_in_a_subgraph_is_not_taken_for_progress(start_server, tmp_path, gates, source):
    server = start_server(config=write_config(tmp_path, source, "late_poison"), max_crashes=2)
    run = server.run("late_poison", {"port": gates.port}, durability="sync")
    assert (run["error"]["type"], run["attempt"]) == ("RunCrashed", 2)


@pytest.mark.parametrize("executors", [1, 0])
def test_a_shutdown_is_no_crash_of_the_run_that_it_cuts_off(own_server, gates, executors):
    server = own_server(grace_seconds=0, max_crashes=1, executors=executors)
    gates.shut("add")
    run = server.submit("counter", {"port": gates.port})
    for attempt in range(1, 6 if executors else 3):
        gates.wait_for("add", attempt)
        server.restart()
    gates.open("add")
    assert server.wait(run)["status"] == "success"


def test_a_blocked_run_can_be_cancelled_and_its_neighbour_goes_on(own_server, gates):
    server = own_server(grace_seconds=0)
    gates.shut("add", "hog")
    neighbour = server.submit("counter", {"port": gates.port})
    gates.wait_for("add")
    blocked = server.submit("blocking", {"port": gates.port})
    gates.wait_for("hog")
    (executor,) = server.executors()
    server.post(f"/runs/{blocked['run_id']}/cancel")
    assert server.wait(blocked)["status"] == "cancelled"
    gates.open("add")
    assert server.wait(neighbour)["output"]["total"] == 1
    until(lambda: have_ended([executor]))


@pytest.mark.parametrize(("graph", "gate"), [("stubborn", "deaf"), ("sync_wait", "wait")])
def test_a_node_that_ignores_its_cancel_goes_with_its_executor(
    start_server, config, gates, graph, gate
):
    server = start_server(config=config, executor_timeout_seconds=1)
    gates.shut(gate, "b")
    neighbour = server.submit("steps", {"port": gates.port})
    deaf = server.submit(graph, {"port": gates.port})
    gates.wait_for(gate)
    gates.wait_for("b")
    (executor,) = server.executors()
    server.post(f"/runs/{deaf['run_id']}/cancel")
    server.wait_for_log("after it was cancelled")
    assert executor_pid(server) != executor.pid
    gates.open("b")
    assert server.wait(neighbour)["output"]["log"] == ["a", "b", "c"]
    assert [gates.visits[node] for node in "abc"] == [1, 1, 1]
    assert restarts(server, neighbour) == ["shutdown"]
    until(lambda: have_ended([executor]))


def test_a_run_that_blocks_for_long_ends_up_holding_up_only_itself(own_server, gates):
    server = own_server(executor_timeout_seconds=1)
    gates.shut("hog")
    blocked = server.submit("blocking", {"port": gates.port})
    gates.wait_for("hog")
    assert server.run("counter", {})["status"] == "success"
    gates.open("hog")
    assert server.wait(blocked)["status"] == "success"


def test_a_run_does_not_wait_for_what_an_ended_run_left_blocking(start_server, config, gates):
    server = start_server(config=config, executor_timeout_seconds=2)
    gates.shut("lurk", "hog")
    server.run("littering", {"port": gates.port})
    gates.open("lurk")
    gates.wait_for("hog")
    assert server.run("counter", {})["status"] == "success"


def test_a_suspect_shares_a_quarantine_when_all_are_taken(start_server, config, gates):
    server = start_server(config=config)
    gates.shut("add")
    for number in range(1, 10):
        run = server.submit("counter", {"port": gates.port})
        gates.wait_for("add", 2 * number - 1)
        psutil.Process(executor_pid(server)).kill()
        gates.wait_for("add", 2 * number)
    gates.open("add")
    assert server.wait(run)["status"] == "success"


def limit_above(server, size):
    server.settings["executor_memory_bytes"] = server.executors()[0].memory_info().rss + size
    return server.restart()


def test_an_executor_that_leaks_is_replaced_between_runs(start_server, config):
    server = limit_above(start_server(config=config), 50 * MB)
    (executor,) = server.executors()
    assert server.run("leaking", {"size": 100 * MB})["status"] == "success"
    until(lambda: have_ended([executor]))
    assert server.run("counter", {})["attempt"] == 1


def test_only_the_run_that_passes_the_memory_limit_fails(own_server, gates):
    server = limit_above(own_server(max_crashes=2), 50 * MB)
    gates.shut("add", "swollen")
    neighbour = server.submit("counter", {"port": gates.port})
    error = server.run("swelling", {"port": gates.port, "size": 100 * MB})["error"]
    assert error["type"] == "RunCrashed"
    assert "bytes of memory" in error["message"]
    gates.open("add")
    assert server.wait(neighbour)["output"]["total"] == 1


def test_a_run_that_passes_the_memory_limit_before_its_first_step_is_given_up(
    start_server, config, gates
):
    server = limit_above(start_server(config=config, max_crashes=2), 50 * MB)
    gates.shut("swollen")
    run = server.submit("swelling_factory", {}, config={"configurable": {"port": gates.port}})
    for attempt in (1, 2):
        until(lambda n=attempt: server.log.count("is replaced") == n)
        gates.let_through("swollen")
    assert server.wait(run)["error"]["type"] == "RunCrashed"


def test_a_worker_without_executors_leaves_its_runs_to_the_others(tmp_path, postgres, gates):
    source = tmp_path / "mine.py"
    source.write_text("from tests.service.graphs import counter")
    with Cluster(tmp_path, postgres, config=write_config(tmp_path, source, "counter")) as cluster:
        broken = cluster.server()
        gates.shut("add")
        run = broken.submit("counter", {"port": gates.port})
        gates.wait_for("add")
        healthy = cluster.server()
        source.write_text("raise RuntimeError('half deployed')")
        broken.executors()[0].kill()
        gates.wait_for("add", 2)
        gates.open("add")
        assert healthy.wait(run)["status"] == "success"


def test_runs_wait_while_no_executor_can_load_the_project(start_server, tmp_path, gates):
    source = tmp_path / "mine.py"
    source.write_text(code := "from tests.service.graphs import counter")
    server = start_server(config=write_config(tmp_path, source, "counter"))
    gates.shut("add")
    run = server.submit("counter", {"port": gates.port})
    gates.wait_for("add")
    source.write_text("raise RuntimeError('half deployed')")
    server.executors()[0].kill()
    assert refusal(server.http.get(f"/threads/{run['thread_id']}/history")) == (503, "no_executor")
    assert refusal(server.http.get("/ready")) == (503, "not_ready")
    assert "half deployed" in server.log
    source.write_text(code)
    gates.open("add")
    assert server.wait(run)["status"] == "success"
    until(lambda: server.http.get("/ready").is_success)
