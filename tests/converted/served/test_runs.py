"""A graph that LangGraph compiled, through the native API."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

EMPTY = {"log": []}


def state(server, run, **params):
    return server.get(f"/threads/{run['thread_id']}/state", **params)


def history(server, run, **params):
    return server.get(f"/threads/{run['thread_id']}/history", **params)["checkpoints"]


def asked(run):
    assert run["status"] == "interrupted", run
    return [item["value"] for item in run["interrupts"]]


def gated(gates):
    return {"configurable": {"gates": gates.port}}


def test_each_graph_is_listed_with_its_engine(server):
    graphs = {graph["name"]: graph for graph in server.get("/graphs", subgraphs=True)["graphs"]}
    assert (graphs["steps"]["engine"], graphs["native"]["engine"]) == ("stepwire", "stepwire")
    assert "a --> b" in graphs["steps"]["mermaid"]
    for name in ("steps", "native"):
        assert graphs[name]["schemas"]["state"]["properties"]["log"]["x-reducer"]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_run_streams_and_is_stored(server, durability):
    run = server.run("steps", EMPTY, stream_mode=["custom", "updates"], durability=durability)
    assert run["output"] == state(server, run)["values"] == {"log": ["a", "b", "c"]}
    payloads = [frame.data["payload"] for frame in list(server.follow(run))[:2]]
    assert payloads == ["a", {"a": {"log": ["a"]}}]
    assert len(history(server, run)) == (1 if durability == "exit" else 5)


@pytest.mark.parametrize("input", [{"lgo": []}, {"count": "one"}])
def test_input_is_checked(server, input):
    assert server.http.post("/runs", json={"graph": "steps", "input": input}).status_code == 422


def test_a_thread_goes_on_after_its_graph_is_ported(server):
    for first, second in (("steps", "native"), ("native", "steps")):
        before = server.run(first, EMPTY)
        after = server.run(second, EMPTY, thread_id=before["thread_id"])
        expected = before["output"]["log"] + server.run(second, EMPTY)["output"]["log"]
        assert after["output"]["log"] == expected


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("graph", ["questions", "nested_questions"])
def test_an_answer_is_used_once(server, graph, durability):
    run = server.run(graph, EMPTY, durability=durability)
    if graph == "nested_questions":
        run = server.resume(run, resume="go")
    answers = {run["interrupts"][0]["id"]: None}
    assert asked(server.resume(run, answers=answers)) == ["delete?"]
    again = server.http.post(f"/threads/{run['thread_id']}/resume", json={"answers": answers})
    assert again.json()["code"] == "interrupt_not_open"
    assert asked(server.run(graph, None, thread_id=run["thread_id"])) == ["delete?"]
    assert {"read None", "delete {}"} < set(server.resume(run, resume={})["output"]["log"])


def test_parallel_questions_are_answered_one_by_one(server):
    run = server.run("parallel_questions", EMPTY)
    ids = {item["value"]: item["id"] for item in run["interrupts"]}
    half = server.resume(run, answers={ids["y?"]: 1})
    assert (asked(half), half["output"]) == (["x?"], {"log": ["y 1"]})
    assert server.resume(run, resume=2)["output"] == {"log": ["x 2", "y 1"]}


def test_an_answer_of_the_wrong_type_leaves_the_question_open(server):
    run = server.run("typed_question", EMPTY)
    refused = server.http.post(f"/threads/{run['thread_id']}/resume", json={"resume": "yes"})
    assert (refused.status_code, refused.json()["code"]) == (422, "invalid_answer")
    assert server.resume(run, resume={"approved": True})["output"] == {"log": [True]}


def test_an_update_that_a_reducer_refuses_changes_nothing(server):
    run = server.run("questions", EMPTY)
    assert server.resume(run, resume="y", update={"log": 1})["error"]["type"] == "TypeError"
    assert state(server, run)["interrupts"] == run["interrupts"]


def test_goto_and_send(server):
    run = server.run("steps", EMPTY)
    run = server.resume(run, update={"log": ["u"]}, goto={"node": "c", "input": {}})
    assert run["output"] == {"log": ["a", "b", "c", "u", "c"]}


def test_a_fork_is_answered_afresh_and_leaves_the_past_alone(server):
    run = server.run("parallel_questions", EMPTY)
    paused = state(server, run)["checkpoint_id"]
    ids = [item["id"] for item in run["interrupts"]]
    server.resume(run, answers=dict.fromkeys(ids, "old"))
    before = state(server, run, checkpoint_id=paused)
    answers = dict.fromkeys(ids, "new")
    fork = server.resume(run, answers=answers, update={"log": ["u"]}, checkpoint_id=paused)
    assert fork["output"] == state(server, run)["values"] == {"log": ["u", "x new", "y new"]}
    assert state(server, run, checkpoint_id=paused) == before
    assert "__interrupt__" not in json.dumps([frame.data for frame in server.follow(fork)])


def test_a_forks_answer_goes_to_the_question_last_shown_there(server):
    run = server.resume(server.run("questions", EMPTY), resume="y")
    paused = state(server, run)["checkpoint_id"]
    assert server.resume(run, resume="n", checkpoint_id=paused)["status"] == "success"
    fork = server.resume(run, resume="maybe", checkpoint_id=paused)
    assert fork["output"]["log"] == ["read y", "delete maybe", "end"]


def test_history_edits_and_forks(server):
    run = server.run("steps", EMPTY, metadata={"topic": "tea"})
    states = history(server, run)
    assert [item["next"] for item in states] == [[], ["c"], ["b"], ["a"], ["__start__"]]
    assert states[0]["metadata"]["topic"] == "tea"
    assert history(server, run, limit=2) == states[:2]
    edit = {"values": {"log": ["e"]}, "checkpoint_id": states[2]["checkpoint_id"]}
    server.post(f"/threads/{run['thread_id']}/state", edit)
    assert server.resume(run)["output"] == {"log": ["a", "e", "b", "c"]}
    assert state(server, run, checkpoint_id=states[0]["checkpoint_id"]) == states[0]
    missing = server.http.get(f"/threads/{run['thread_id']}/state?checkpoint_id=none")
    assert missing.json()["code"] == "checkpoint_not_found"


@pytest.mark.parametrize(
    ("graph", "status"),
    [("steps", "drained"), ("guarded", "interrupted"), ("nested_guarded", "interrupted")],
)
def test_a_drain_stops_after_the_step_and_skips_no_breakpoint(server, gates, graph, status):
    gates.shut("a")
    run = server.submit(graph, EMPTY, config=gated(gates))
    gates.wait_for("a")
    server.post(f"/runs/{run['run_id']}/drain")
    gates.open("a")
    assert server.wait(run)["status"] == status
    assert gates.visits["b"] == 0
    assert server.resume(run)["output"] == {"log": ["a", "b", "c"]}


@pytest.mark.parametrize("option", ["interrupt_before", "interrupt_after"])
def test_a_reported_breakpoint_is_passed_even_after_an_edit(server, option):
    run = server.run("steps", EMPTY, **{option: ["b"]})
    assert asked(run) == []
    server.post(f"/threads/{run['thread_id']}/state", {"values": {"count": 1}})
    assert server.resume(run)["output"] == {"log": ["a", "b", "c"], "count": 1}


@pytest.mark.parametrize(("rollback", "log"), [(False, ["a"]), (True, None)])
def test_a_cancelled_run(server, gates, rollback, log):
    gates.shut("b")
    run = server.submit("steps", EMPTY, config=gated(gates))
    gates.wait_for("b")
    server.post(f"/runs/{run['run_id']}/cancel", {"rollback": rollback})
    assert server.wait(run)["status"] == "cancelled"
    assert state(server, run)["values"].get("log") == log


def test_an_error_names_the_innermost_node(server):
    run = server.run("failing", EMPTY)
    assert (run["error"]["type"], run["error"]["node"]) == ("ZeroDivisionError", "divide")
    assert run["output"] == {"log": ["a"]}
    assert "ZeroDivisionError" in state(server, run)["tasks"][0]["error"]
    run = server.run("steps", EMPTY, config={"recursion_limit": 1})
    assert run["error"]["type"] == "GraphRecursionError"


@pytest.mark.parametrize(("count", "cause"), [(0, "At key 'log'"), (1, "SystemExit: 3")])
def test_a_node_that_misbehaves_fails_only_its_run(server, count, cause):
    run = server.run("misbehaving", {"count": count})
    assert cause in "{type}: {message}".format(**run["error"])
    assert state(server, run)["values"] == {"log": ["a"], "count": count}


def test_an_exit_in_an_async_node_fails_only_its_run(server):
    run = server.run("exiting", EMPTY)
    assert (run["error"]["type"], run["error"]["message"]) == ("SystemExit", "3")
    assert server.run("steps", EMPTY)["status"] == "success"


def test_a_thread_stays_readable_after_a_reducer_has_refused_a_write(server):
    first = server.run("chat", {"messages": ["hi"]})
    run = server.run("chat", {"messages": [{"no": "role"}]}, thread_id=first["thread_id"])
    assert run["status"] == "error"
    assert state(server, run)["values"] == first["output"]


def test_a_first_question_can_be_answered_after_edits(server):
    run = server.run("questions", EMPTY)
    for entry in "ef":
        edited = server.post(f"/threads/{run['thread_id']}/state", {"values": {"log": [entry]}})
        assert [item["value"] for item in edited["interrupts"]] == ["read?"]
    assert asked(server.resume(run, resume="yes")) == ["delete?"]
    log = server.resume(run, resume="no")["output"]["log"]
    assert log == ["e", "f", "read yes", "delete no", "end"]


def test_an_answer_to_a_later_question_does_not_reach_the_first_after_an_edit(server):
    run = server.resume(server.run("questions", EMPTY), resume="yes")
    path = f"/threads/{run['thread_id']}"
    server.post(f"{path}/state", {"values": {"log": ["e"]}})
    log = server.resume(run, resume="no")["output"]["log"]
    assert log == ["e", "read yes", "delete no", "end"]


def test_a_subgraph_is_read_and_edited_by_its_namespace(server):
    run = server.run("nested_guarded", EMPTY)
    inner = state(server, run, subgraphs=True)["tasks"][0]["state"]
    assert (inner["next"], len(history(server, run, ns=inner["ns"]))) == (["b"], 3)
    server.post(f"/threads/{run['thread_id']}/state", {"values": {"log": ["e"]}, "ns": inner["ns"]})
    assert server.resume(run)["output"] == {"log": ["a", "e", "b", "c"]}


def test_a_secret_in_configurable_reaches_no_event_or_checkpoint(server):
    modes = ["values", "updates", "messages", "checkpoints", "tasks", "debug"]
    secrets = dict.fromkeys(["api_key", "model", "plain"], "hunter2")
    options = {"stream_mode": modes, "subgraphs": True, "config": {"configurable": secrets}}
    run = server.run("chat", {"messages": ["hi"]}, **options)
    frames = list(server.follow(run))
    assert {frame.event for frame in frames} == {*modes, "end"}
    assert "hunter2" not in json.dumps([frames, history(server, run)])
    assert not any(b"hunter2" in data for (data,) in query(server, "data"))


def test_many_sync_nodes_wait_at_once(server, gates):
    gates.shut("a")
    runs = [server.submit("steps", EMPTY, config=gated(gates)) for _ in range(40)]
    gates.wait_for("a", len(runs))
    gates.open("a")
    assert {server.wait(run)["status"] for run in runs} == {"success"}


def test_an_async_node_may_call_a_subgraph_that_blocks(server):
    run = server.run("blocking_subgraph", EMPTY, durability="sync")
    assert run["output"] == {"log": ["a", "b", "c"]}


def test_the_store(server):
    log = server.run("memory", {"count": 2})["output"]["log"]
    assert log == ["langgraph.store.base", {"cups": 2}, "tea", [["notes", "bo"]]]


def test_values_that_only_langgraph_can_store_come_back_equal(server):
    assert server.resume(server.run("odd", {}))["output"]["same"]


def test_an_entrypoint_keeps_its_tasks_results(server, gates):
    run = server.run("functional", 2, config=gated(gates))
    assert server.resume(run, resume="no")["output"] == [4, "no"]
    assert gates.visits["double"] == 1


def test_a_delta_channel_is_rebuilt_from_its_writes(server):
    for turn in range(6):
        run = server.run("delta", {"log": [turn]}, thread_id="delta")
    expected = [item for turn in range(6) for item in (turn, "a", "b")]
    assert run["output"]["log"] == state(server, run)["values"]["log"] == expected


def test_a_factory_gets_each_runs_config(server):
    run = server.run("factory", EMPTY, config={"configurable": {"word": "hei"}})
    assert run["output"] == state(server, run)["values"] == {"log": ["hei"]}


def test_nodes_know_their_graph_run_and_user(own_server):
    key = "alice-key-0123456789"
    server = own_server(api_keys=f"alice:{key}")
    server.http.headers["x-api-key"] = key
    run = server.run("whoami", EMPTY)
    assert run["output"]["log"] == ["whoami", run["run_id"], "alice"]


def query(server, columns):
    with closing(sqlite3.connect(server.folder / "stepwire.db")) as database:
        return database.execute(f"select {columns} from stepwire_records").fetchall()


@pytest.mark.parametrize("graph", ["chat", "fan_out"])
def test_storage_grows_in_line_with_the_conversation(server, graph):
    words, sizes = random.Random(0), []
    for _ in range(3):
        [(before,)] = query(server, "total(length(data))")
        for _ in range(20):
            run = server.run(graph, {"messages": [words.randbytes(200).hex()]}, thread_id=graph)
        sizes.append(query(server, "total(length(data))")[0][0] - before)
    assert len(run["output"]["messages"]) == 120
    assert sizes[2] < 1.5 * sizes[0], sizes
