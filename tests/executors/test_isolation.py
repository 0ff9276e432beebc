"""What a node does to its process does not reach the server."""

import signal

import psutil
import pytest

from tests.cluster.support import Cluster
from tests.executors.helpers import executor_pid, write_config
from tests.service.helpers import payloads, read_until
from tests.support.server import have_ended, until

EITHER_WAY = pytest.mark.parametrize("executors", [1, 0])


def test_graphs_run_where_the_setting_says(start_server, config, gates):
    server = start_server(config=config, executors=0)
    assert executor_pid(server) == server.process.pid
    server.settings["executors"] = 2
    server.restart()
    gates.shut("pid")
    runs = [server.submit("pid", {"port": gates.port}) for _ in range(2)]
    gates.wait_for("pid", 2)
    gates.open("pid")
    pids = {server.wait(run)["output"]["value"] for run in runs}
    assert pids == {executor.pid for executor in server.executors()}
    assert len(pids) == 2


@pytest.mark.skipif(not psutil.LINUX, reason="Reads another process's sockets from /proc.")
def test_an_executor_has_neither_the_database_nor_the_port(own_server):
    server = own_server()
    assert server.run("store_writes", {"count": 1, "value": "a"})["output"]["total"] == 1
    (executor,) = server.executors()
    assert executor.net_connections("inet") == executor.open_files() == []


def test_requests_and_streams_go_on_while_a_node_blocks_its_loop(own_server, gates):
    server = own_server(heartbeat_seconds=0.05)
    earlier = server.run("counter", {})
    gates.shut("hog")
    run = server.submit("blocking", {"port": gates.port})
    gates.wait_for("hog")
    assert server.get("/health") == server.get("/ready") == {"status": "ok"}
    assert len(server.get(f"/threads/{earlier['thread_id']}/history")["checkpoints"]) == 3
    assert server.get(f"/threads/{run['thread_id']}/state")["values"]["port"] == gates.port
    accepted = server.submit("counter", {})
    with server.http.stream("GET", f"/runs/{run['run_id']}/stream") as stream:
        assert any(line.startswith(":") for line in stream.iter_lines())
    gates.open("hog")
    assert server.wait(run)["status"] == server.wait(accepted)["status"] == "success"


@EITHER_WAY
@pytest.mark.parametrize("source", ["graphs.py", "hosted_graphs.py"])
def test_sync_durability_holds_for_a_blocking_invoke_in_an_async_node(
    own_server, gates, tmp_path, source, executors
):
    config = write_config(tmp_path, source, "blocking_invoke")
    server = own_server(config=config, executors=executors)
    gates.shut("d")
    run = server.submit("blocking_invoke", {"port": gates.port}, durability="sync")
    gates.wait_for("d")
    server.kill()
    gates.open("d")
    assert server.start().wait(run)["status"] == "success"
    assert gates.visits == {"a": 1, "b": 1, "c": 1, "d": 2}


@EITHER_WAY
def test_many_runs_write_to_the_store_without_an_outage(own_server, executors):
    server = own_server(executors=executors)
    runs = [server.submit("store_writes", {"count": 50, "value": f"{n}"}) for n in range(60)]
    assert {server.wait(run)["output"]["total"] for run in runs} == {50}
    assert "unavailable" not in server.log


def test_a_nodes_children_take_terminate_and_go_with_a_killed_server(own_server):
    server = own_server()
    assert server.run("children", {})["output"]["value"] == [120, -signal.SIGTERM]
    family = psutil.Process(server.process.pid).children(recursive=True)
    assert len(family) == 4
    server.kill()
    assert server.start().run("counter", {})["status"] == "success"
    until(lambda: have_ended(family))


def test_a_forked_child_can_not_write_into_its_runs_stream(start_server, config):
    server = start_server(config=config)
    run = server.run("forking_writer", {}, stream_mode="custom")
    assert payloads(server.follow(run), "custom") == ["before", "after"]


def test_names_from_the_projects_enum_reach_the_server(start_server, config):
    server = start_server(config=config)
    run = server.run("enum_names", {})
    latest = server.get(f"/threads/{run['thread_id']}/history")["checkpoints"][0]
    assert latest["next"] == [task["name"] for task in latest["tasks"]] == ["ask"]


@pytest.mark.parametrize("is_loaded", [True, False])
@pytest.mark.skipif(not psutil.LINUX, reason="Only Linux can kill it when its server dies.")
def test_a_frozen_executor_goes_with_a_killed_server(start_server, config, is_loaded):
    server = start_server(config=config)
    if not is_loaded:
        server.kill()
        until(server.spawn().executors)
    (executor,) = server.executors()
    until(lambda: "stepwire_server.executor" in executor.cmdline())
    executor.suspend()
    server.kill()
    until(lambda: have_ended([executor]))


def test_a_signal_to_every_process_still_drains_the_runs(start_server, config, gates):
    server = start_server(config=config)
    gates.shut("b")
    run = server.submit("steps", {"port": gates.port}, stream_mode="custom")
    read_until(server.follow(run), "in b")
    (executor,) = server.executors()
    executor.terminate()
    server.process.terminate()
    server.wait_for_log("Draining")
    gates.open("b")
    assert server.wait_for_exit() == 0
    assert server.start().wait(run)["output"]["log"] == ["a", "b", "c"]
    assert gates.visits == {"a": 1, "b": 1, "c": 1}


def test_busy_nodes_do_not_make_a_live_worker_look_dead(tmp_path, postgres, config, gates):
    with Cluster(tmp_path, postgres, config=config) as cluster:
        server, _ = cluster.server(), cluster.worker()
        gates.shut("ready", "spin")
        run = server.submit("spinning", {"port": gates.port, "count": 200})
        gates.wait_for("ready", 200)
        gates.open("ready")
        cluster.outlast_takeover(run)
        gates.open("spin")
        assert server.wait(run)["attempt"] == 1
        assert gates.visits == {"ready": 200, "spin": 200}
