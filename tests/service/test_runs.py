"""A run from its request to its end."""

import pytest

from tests.service.helpers import payloads, refusal


def test_a_run_is_acknowledged_and_then_finishes_in_the_background(server, gates):
    gates.shut("b")
    response = server.http.post(
        "/runs", json={"graph": "steps", "input": {"port": gates.port}, "metadata": {"team": "a"}}
    )
    accepted = response.json()
    assert response.status_code == 201
    assert response.headers["location"] == f"/runs/{accepted['run_id']}"
    gates.wait_for("b")
    waiting = server.get(f"/runs/{accepted['run_id']}", wait=0.01)
    assert (waiting["status"], waiting["output"], waiting["ended_at"]) == ("running", None, None)
    assert server.get(f"/threads/{accepted['thread_id']}")["status"] == "busy"

    gates.open("b")
    run = server.wait(accepted)
    assert (run["status"], run["attempt"], run["metadata"]) == ("success", 1, {"team": "a"})
    assert run["output"]["log"] == ["a", "b", "c"]
    assert run["created_at"] <= run["started_at"] <= run["ended_at"]
    assert server.get(f"/runs/{run['run_id']}") == run
    assert server.get(f"/threads/{run['thread_id']}")["status"] == "idle"


def test_a_failure_names_its_node_and_can_be_resumed(server, gates):
    run = server.run("failing", {"port": gates.port})
    assert run["error"] == {"type": "ValueError", "message": "model exploded", "node": "explode"}
    assert (run["status"], run["output"]["log"]) == ("error", ["a"])
    assert server.get(f"/threads/{run['thread_id']}")["error"] == run["error"]
    server.wait_for_log("model exploded")

    assert server.resume(run, update={"value": "mended"})["output"]["log"] == ["a", "c"]
    assert gates.visits == {"a": 1, "c": 1}


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_drained_run_once_resumed_has_run_each_node_once(server, gates, durability):
    gates.shut("b")
    run = server.submit("steps", {"port": gates.port}, durability=durability)
    gates.wait_for("b")
    drain = f"/runs/{run['run_id']}/drain"
    assert server.http.post(drain).status_code == 202
    assert server.post(drain, {"reason": "again"})["status"] == "running"
    gates.open("b")
    drained = server.wait(run)
    assert (drained["status"], drained["output"]["log"]) == ("drained", ["a", "b"])
    assert server.get(f"/threads/{run['thread_id']}/state")["next"] == ["c"]
    assert server.post(drain) == drained

    assert server.resume(run)["output"]["log"] == ["a", "b", "c"]
    assert gates.visits == {"a": 1, "b": 1, "c": 1}


def test_a_run_drained_while_queued_stores_its_input(server, gates, thread):
    gates.shut("a")
    server.submit("steps", {"port": gates.port}, thread_id=thread)
    queued = server.submit("steps", {"log": ["later"]}, thread_id=thread)
    assert server.post(f"/runs/{queued['run_id']}/drain")["status"] == "pending"
    gates.open("a")
    assert server.wait(queued)["status"] == "drained"
    assert server.resume(queued)["output"]["log"] == ["a", "b", "c", "later", "a", "b", "c"]


def test_a_cancel_keeps_finished_tasks(server, gates):
    gates.shut("right")
    run = server.submit("parallel", {"port": gates.port}, stream_mode="updates")
    frames = server.follow(run)
    assert next(frames).data["payload"] == {"left": {"log": ["left"]}}
    gates.wait_for("right")
    cancelled = server.post(f"/runs/{run['run_id']}/cancel", wait=60)
    assert (cancelled["status"], cancelled["output"]["log"]) == ("cancelled", ["left"])
    assert [frame.data["status"] for frame in frames] == ["cancelled"]

    gates.open("right")
    assert server.resume(run)["output"]["log"] == ["left", "right", "join"]
    assert gates.visits == {"left": 1, "right": 2, "join": 1}


def test_a_rollback_of_a_resume_leaves_the_question_open(server, gates):
    paused = server.run("approval", {"port": gates.port})
    path = f"/threads/{paused['thread_id']}"
    before = server.get(f"{path}/history")
    gates.shut("act")
    resumed = server.post(f"{path}/resume", {"resume": "by mistake"})
    gates.wait_for("act")
    undone = server.post(f"/runs/{resumed['run_id']}/cancel", {"rollback": True}, wait=60)
    assert (undone["status"], undone["output"]) == ("cancelled", None)
    assert server.get(f"{path}/history") == before
    assert server.get(path)["interrupts"] == paused["interrupts"]

    gates.open("act")
    assert server.resume(paused, resume="yes")["output"]["log"] == ["yes", "act"]


def test_a_run_that_outlasts_its_timeout_fails(server, gates):
    gates.shut("a")
    run = server.run("steps", {"port": gates.port}, timeout=0.05)
    assert (run["status"], run["error"]["type"]) == ("error", "RunTimeout")


def test_a_node_that_ignores_cancellation_does_not_hold_its_thread(server, gates, thread):
    gates.shut("deaf")
    run = server.run("stubborn", {"port": gates.port}, thread_id=thread, timeout=0.2)
    assert run["error"]["type"] == "RunTimeout"
    gates.open("deaf")
    assert server.run("echo", {"value": "next"}, thread_id=thread)["output"]["log"] == ["next"]
    assert "b" not in gates.visits


def test_a_cancelled_sync_node_cannot_write_to_the_store(server, gates):
    gates.shut("late")
    run = server.submit("late_write", {"port": gates.port})
    gates.wait_for("late")
    server.post(f"/runs/{run['run_id']}/cancel", wait=60)
    gates.open("late")
    gates.wait_for("refused")
    assert server.post("/langgraph/store/items/search", {"namespace_prefix": ["late"]}) == {
        "items": []
    }


def test_an_async_node_that_blocks_on_parallel_subgraphs_finishes(server):
    assert server.run("blocking_fan_out", {})["output"]["log"] == ["inner", "inner"]


def test_a_models_validator_may_rely_on_what_the_thread_holds(server, thread):
    server.run("validated", {"query": " Oslo "}, thread_id=thread)
    assert server.run("validated", {"turns": 5}, thread_id=thread)["output"]["turns"] == 6


def test_the_recursion_limit_is_the_requests(server):
    run = server.run("steps", {}, config={"recursion_limit": 1})
    assert run["error"]["type"] == "GraphRecursionError"


def test_runs_are_listed_newest_first_in_pages(server, thread):
    ids = [server.run("counter", {}, thread_id=thread)["run_id"] for _ in range(5)]
    first = server.get("/runs", thread_id=thread, limit=3)
    second = server.get("/runs", thread_id=thread, limit=3, cursor=first["next_cursor"])
    listed = first["runs"] + second["runs"]
    assert [run["run_id"] for run in listed] == ids[::-1]
    assert [run["output"]["total"] for run in listed] == [5, 4, 3, 2, 1]
    assert second["next_cursor"] is None
    assert server.get("/runs", thread_id=thread, output=False)["runs"][0]["output"] is None
    assert server.get("/runs", graph="counter", status="success")["runs"][0]["run_id"] == ids[-1]
    assert server.get("/runs", thread_id=thread, status="error")["runs"] == []
    assert refusal(server.http.get("/runs/absent")) == (404, "run_not_found")


def test_nodes_share_the_store_across_threads(server):
    server.run("memory", {"value": "first"})
    assert server.run("memory", {"value": "second"})["output"]["log"] == ["first"]


def test_a_task_keeps_its_key_across_retries(server, gates):
    run = server.run("retried", {"port": gates.port}, stream_mode="tasks")
    task_id = payloads(server.follow(run), "tasks")[0]["id"]
    assert gates.visits == {f"key {task_id}": 2, "flaky": 2}


def test_a_state_may_name_a_type_that_is_not_imported(server):
    assert server.run("unresolved", {"customer": {"account": 1}})["status"] == "success"
    assert "customer" in server.get("/graphs/unresolved")["schemas"]["input"]["properties"]


def test_steps_that_never_wait_do_not_outrun_storage(server):
    input = {"total": 0, "value": "x" * 10**6}
    assert server.run("busy_loop", input, durability="exit")["status"] == "success"


def test_graphs_are_described(server):
    graph = server.get("/graphs/parallel")
    assert graph in server.get("/graphs")["graphs"]
    assert {"source": "left", "target": "join", "conditional": False, "label": None} in graph[
        "edges"
    ]
    assert "left --> join" in graph["mermaid"]
    assert graph["schemas"]["input"]["properties"]["port"]["type"] == "integer"
    inner = server.get("/graphs/nested", subgraphs=True)["nodes"]
    assert "middle:inner:deep_question" in [node["id"] for node in inner]
    assert refusal(server.http.get("/graphs/absent")) == (404, "unknown_graph")
