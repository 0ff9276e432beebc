"""What follows a stop, and what owners share, on both engines."""

import json
from pathlib import Path

import pytest

from stepwire.messages.open_calls import NO_RESULT
from tests.service.helpers import refusal
from tests.support.server import Server, until

GRAPHS = ("order", "agent", "remembering", "cached", "picky", "exiting")
ALICE, BOB = "a" * 20, "b" * 20
KEPT = {
    "do": "greet",
    "receipt": "r1",
    "log": ["charged", "hello"],
    "deltas": ["charged", "hello"],
    "topic": ["charged"],
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    pytest.importorskip("langgraph")
    folder, source = tmp_path_factory.mktemp("stop"), Path(__file__).with_name("stopping_graphs.py")
    names = [f"{engine}_{name}" for engine in ("native", "hosted") for name in GRAPHS]
    config = {"graphs": {name: f"{source}:{name}" for name in names}}
    (folder / "stepwire.json").write_text(json.dumps(config))
    keys, quiet = f"alice:{ALICE},bob:{BOB}", {"LANGSMITH_TRACING": "false"}
    with Server(folder, f"sqlite:///{folder}/stepwire.db", api_keys=keys, env=quiet) as running:
        running.http.headers["x-api-key"] = ALICE
        yield running


@pytest.fixture(params=["native", "hosted"])
def engine(request):
    return request.param


def state(server, thread):
    return server.get(f"/threads/{thread}/state")


def with_gates(gates):
    return {"config": {"configurable": {"gates": gates.port}}}


def half_done(server, engine, thread, gates, do="order"):
    gates.shut("ship")
    run = server.submit(f"{engine}_order", {"do": do}, thread_id=thread, **with_gates(gates))
    gates.wait_for("ship")
    until(lambda: state(server, thread)["values"].get("log"))
    return run


def greet(server, engine, thread, **fields):
    return server.run(f"{engine}_order", {"do": "greet"}, thread_id=thread, **fields)["output"]


def say(server, graph, thread, *messages, **fields):
    run = server.run(graph, {"messages": list(messages)}, thread_id=thread, **fields)
    return [(item.get("tool_call_id"), item["content"]) for item in run["output"]["messages"]]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_result_is_kept_when_a_pause_is_abandoned(server, engine, thread, durability):
    server.run(f"{engine}_order", {"do": "ask"}, thread_id=thread, durability=durability)
    assert greet(server, engine, thread, durability=durability) == KEPT
    assert state(server, thread)["values"] == KEPT


def test_a_result_is_kept_after_a_cancel(server, engine, thread, gates):
    run = half_done(server, engine, thread, gates)
    server.post(f"/runs/{run['run_id']}/cancel", wait=10)
    assert greet(server, engine, thread) == KEPT


@pytest.mark.parametrize(("if_busy", "log"), [("interrupt", KEPT["log"]), ("rollback", ["hello"])])
def test_only_a_rollback_drops_it(server, engine, thread, gates, if_busy, log):
    half_done(server, engine, thread, gates)
    assert greet(server, engine, thread, if_busy=if_busy)["log"] == log


@pytest.mark.parametrize(
    "error", ["ValueError", "GeneratorExit", "BaseException", "SystemExit", "KeyboardInterrupt"]
)
def test_whatever_a_parallel_task_raises_fails_its_run(server, engine, thread, gates, error):
    run = half_done(server, engine, thread, gates, error)
    gates.open("ship")
    ended = server.wait(run)
    assert (ended["status"], ended["attempt"]) == ("error", 1)
    assert greet(server, engine, thread) == KEPT


def test_a_kept_result_fills_no_join(server, engine, thread):
    server.run(f"{engine}_order", {"do": "ask"}, thread_id=thread)
    later = server.run(f"{engine}_order", {"do": "ship"}, thread_id=thread)
    assert later["output"]["log"] == ["charged", "shipped"]


def test_it_is_kept_once_across_a_crash(server, engine, thread, gates):
    server.run(f"{engine}_order", {"do": "ask"}, thread_id=thread)
    gates.shut("greet")
    fields = {"thread_id": thread, "durability": "sync", **with_gates(gates)}
    run = server.submit(f"{engine}_order", {"do": "greet"}, **fields)
    gates.wait_for("greet")
    for executor in server.executors():
        executor.kill()
    gates.wait_for("greet", 2)
    gates.open("greet")
    assert server.wait(run)["output"] == KEPT


@pytest.mark.parametrize("graph", ["agent", "remembering"])
def test_an_abandoned_call_is_closed(server, engine, thread, graph):
    say(server, f"{engine}_{graph}", thread, "order")
    assert say(server, f"{engine}_{graph}", thread, "hi") == [
        (None, "order"),
        *([(None, "hi")] if graph == "remembering" else []),
        (None, ""),
        ("charge", "charged"),
        ("ship", NO_RESULT),
        *([(None, "hi")] if graph == "agent" else []),
        (None, "hello"),
    ]


def test_a_call_that_is_answered_is_left_alone(server, engine, thread):
    graph = f"{engine}_agent"
    say(server, graph, thread, "order")
    answer = {"role": "tool", "tool_call_id": "ship", "content": "by hand"}
    assert say(server, graph, thread, answer)[2:] == [
        ("charge", "charged"),
        ("ship", "by hand"),
        (None, "hello"),
    ]
    say(server, graph, thread, "order")
    resumed = server.resume({"thread_id": thread}, resume="shipped")["output"]["messages"]
    assert [message["content"] for message in resumed[-3:]] == ["", "charged", "shipped"]


def test_a_named_checkpoint_keeps_results_only_if_it_is_the_latest(server, engine, thread):
    graph = f"{engine}_agent"
    say(server, graph, thread, "order")
    paused = state(server, thread)["checkpoint_id"]
    for charge in ("charged", NO_RESULT):
        assert say(server, graph, thread, "hi", checkpoint_id=paused)[2:] == [
            ("charge", charge),
            ("ship", NO_RESULT),
            (None, "hi"),
            (None, "hello"),
        ]


def test_a_cache_never_crosses_owners(server, engine):
    def results(key):
        body = {"graph": f"{engine}_cached", "input": {}}
        return server.http.post("/runs?wait=60", json=body, headers={"x-api-key": key}).json()[
            "output"
        ]

    alice, bob, again = map(results, (ALICE, BOB, ALICE))
    assert len({*alice.values(), *bob.values()}) == 10
    # On a node's own thread its owner is unknown, so nothing is cached.
    del alice["threaded"], again["threaded"]
    assert again == alice


@pytest.mark.parametrize("values", [{"log": 1}, {"next": 1}], ids=["reducer", "router"])
def test_an_error_of_the_graphs_own_code_is_the_clients_to_know(server, engine, thread, values):
    server.run(f"{engine}_picky", {"log": []}, thread_id=thread)
    response = server.http.post(f"/threads/{thread}/state", json={"values": values, "as_node": "a"})
    assert refusal(response) == (422, "invalid_request")
    assert "TypeError" in response.json()["detail"]


def test_a_namespace_that_the_graph_lacks_is_refused(server, thread):
    server.run("native_picky", {"log": []}, thread_id=thread)
    unknown = server.http.get(f"/threads/{thread}/state", params={"ns": "nowhere"})
    assert refusal(unknown) == (422, "invalid_request")


def test_a_bug_of_our_own_is_logged_and_is_a_500(server, engine, thread):
    server.run(f"{engine}_picky", {"log": []}, thread_id=thread)
    body = {"values": {"log": ["break the service"]}, "as_node": "a"}
    once = {"connection": "close"}  # The server hangs up after a 500.
    assert server.http.post(f"/threads/{thread}/state", json=body, headers=once).status_code == 500
    server.wait_for_log("ZeroDivisionError: planted")


@pytest.mark.parametrize("where", ["thread", "task", "future"])
def test_generator_exit_fails_its_run_wherever_it_arises(server, engine, where):
    assert server.run(f"{engine}_exiting", {"where": where})["status"] == "error"
