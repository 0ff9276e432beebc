"""Requests that arrive at the same moment."""

from collections import Counter

import pytest

from tests.service.helpers import at_once, refusal


def test_twenty_simultaneous_runs_that_each_add_one_give_twenty(server, thread):
    runs = at_once(20, lambda _: server.run("counter", {}, thread_id=thread))
    assert sorted(run["output"]["total"] for run in runs) == list(range(1, 21))


def test_of_simultaneous_runs_that_reject_one_is_accepted(server, gates, thread):
    gates.shut("add")
    body = {
        "graph": "counter",
        "input": {"port": gates.port},
        "thread_id": thread,
        "if_busy": "reject",
    }
    answers = at_once(20, lambda _: server.http.post("/runs", json=body))
    assert Counter(answer.status_code for answer in answers) == {201: 1, 409: 19}


@pytest.mark.parametrize(("if_busy", "kept"), [("interrupt", ["old", "a"]), ("rollback", [])])
def test_a_new_run_stops_the_older_ones(server, gates, thread, if_busy, kept):
    gates.shut("b")
    running = server.submit("steps", {"port": gates.port, "log": ["old"]}, thread_id=thread)
    queued = server.submit("steps", {"log": ["queued"]}, thread_id=thread)
    gates.wait_for("b")
    new = server.run("echo", {"value": "new"}, thread_id=thread, if_busy=if_busy)
    assert new["output"]["log"] == [*kept, "new"]
    assert [server.wait(run)["status"] for run in (running, queued)] == ["cancelled"] * 2


@pytest.mark.parametrize("if_busy", ["interrupt", "rollback"])
def test_of_simultaneous_runs_that_stop_each_other_one_remains(server, gates, thread, if_busy):
    gates.shut("add")
    options = {"thread_id": thread, "if_busy": if_busy}
    runs = at_once(20, lambda _: server.submit("counter", {"port": gates.port}, **options))
    gates.open("add")
    ended = [server.wait(run) for run in runs]
    assert Counter(run["status"] for run in ended) == {"cancelled": 19, "success": 1}
    assert server.get(f"/threads/{thread}/state")["values"]["total"] == 1


def test_a_run_that_rolls_back_a_resume_is_not_held_by_the_reopened_question(server, gates, thread):
    gates.shut("act")
    server.run("approval", {"port": gates.port}, thread_id=thread)
    server.post(f"/threads/{thread}/resume", {"resume": "yes"})
    gates.wait_for("act")
    new = server.run("echo", {"value": "new"}, thread_id=thread, if_busy="rollback")
    assert new["output"]["log"] == ["new"]


def test_of_simultaneous_resumes_one_wins(server, gates):
    path = f"/threads/{server.run('approval', {'port': gates.port})['thread_id']}/resume"
    answers = at_once(20, lambda index: server.http.post(path, json={"resume": index}))
    assert Counter(answer.status_code for answer in answers) == {201: 1, 409: 19}
    winner = next(index for index, answer in enumerate(answers) if answer.is_success)
    assert server.wait(answers[winner].json())["output"]["log"] == [winner, "act"]
    assert gates.visits == {"act": 1}


def test_an_idempotency_key_holds_under_a_race(server, gates, thread):
    body, key = {"graph": "counter", "input": {"port": gates.port}}, {"idempotency-key": thread}
    answers = at_once(20, lambda _: server.http.post("/runs?wait=60", json=body, headers=key))
    assert len({answer.json()["run_id"] for answer in answers}) == 1
    assert gates.visits == {"add": 1}
    reordered = server.http.post("/runs", json=dict(reversed(body.items())), headers=key)
    assert reordered.json() == answers[0].json()
    other = server.http.post("/runs", json=body | {"input": {}}, headers=key)
    assert refusal(other) == (422, "idempotency_key_reused")


def test_a_repeated_resume_with_its_key_does_not_answer_the_next_question(server, thread):
    server.run("questions", {}, thread_id=thread)
    path, key = f"/threads/{thread}/resume?wait=60", {"idempotency-key": thread}
    first, second = (server.http.post(path, json={"resume": "yes"}, headers=key) for _ in range(2))
    assert first.json() == second.json()
    assert server.get(f"/threads/{thread}")["interrupts"][0]["value"] == "delete?"


def test_a_thread_deleted_mid_run_stays_deleted(server, gates, thread):
    gates.shut("wait")
    run = server.submit("sync_wait", {"port": gates.port}, thread_id=thread)
    server.submit("counter", {}, thread_id=thread)
    frames = server.follow(run)
    next(frames)
    gates.wait_for("wait")
    assert server.http.delete(f"/threads/{thread}").status_code == 204
    assert list(frames) == []
    gates.open("wait")
    server.wait_for_log(f"Run {run['run_id']} stops here")
    assert refusal(server.http.get(f"/threads/{thread}")) == (404, "thread_not_found")
    assert server.get("/runs", thread_id=thread)["runs"] == []


def test_a_busy_thread_is_neither_edited_nor_resumed(server, gates, thread):
    gates.shut("a")
    server.submit("steps", {"port": gates.port}, thread_id=thread)
    edit = server.http.post(f"/threads/{thread}/state", json={"values": {"total": 1}})
    assert refusal(edit) == (409, "thread_busy")
    assert refusal(server.http.post(f"/threads/{thread}/resume")) == (409, "thread_busy")


@pytest.mark.parametrize("graph", ["sync_wait", "to_thread"])
def test_300_runs_wait_on_threads_together(server, gates, graph):
    gates.shut("wait")
    runs = [server.submit(graph, {"port": gates.port}) for _ in range(300)]
    gates.wait_for("wait", 300)
    gates.open("wait")
    assert {server.wait(run)["status"] for run in runs} == {"success"}


def test_a_node_that_blocks_the_event_loop_is_named_in_the_log(server, gates):
    gates.shut("hog")
    with server.http.stream(
        "POST", "/runs", json={"graph": "blocking", "input": {"port": gates.port}}
    ):
        server.wait_for_log("Node 'hog' is blocking the event loop")
        gates.open("hog")
    assert gates.visits == {"hog": 1}


def test_runs_past_the_limits_wait_and_then_are_refused(own_server, gates):
    server = own_server(max_running_runs=1, max_queued_runs=2)
    gates.shut("add")
    body = {"graph": "counter", "input": {"port": gates.port}}
    runs = [server.post("/runs", body) for _ in range(3)]
    assert [run["status"] for run in runs] == ["running", "pending", "pending"]
    refused = server.http.post("/runs", json=body)
    assert (refusal(refused), refused.headers["retry-after"]) == ((429, "queue_full"), "1")
    assert server.post(f"/runs/{runs[1]['run_id']}/cancel")["status"] == "cancelled"
    gates.open("add")
    assert [server.wait(run)["status"] for run in runs] == ["success", "cancelled", "success"]
