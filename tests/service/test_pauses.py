"""A resume reaches only the pause that its sender saw, with an answer that fits."""

import pytest

from stepwire_client import Client, ClientError
from tests.service.helpers import refusal


def resume(server, run, **body):
    return server.http.post(f"/threads/{run['thread_id']}/resume?wait=60", json=body)


def test_of_two_approvals_of_a_breakpoint_the_second_passes_no_later_one(server):
    first = server.run("steps", {}, interrupt_before=["b", "c"])
    second = resume(server, first, pause=first["pause"]).json()
    assert refusal(resume(server, first, pause=first["pause"])) == (409, "thread_changed")
    thread = server.get(f"/threads/{first['thread_id']}")
    assert (thread["pause"], thread["run_id"]) == (second["pause"], second["run_id"])
    assert resume(server, first, pause=thread["pause"]).json()["output"]["log"] == ["a", "b", "c"]


def test_a_thread_that_is_made_again_has_other_pauses(server, thread):
    old = server.run("steps", {}, interrupt_before=["b"], thread_id=thread)
    server.http.delete(f"/threads/{thread}")
    server.run("steps", {}, interrupt_before=["b"], thread_id=thread)
    assert refusal(resume(server, old, pause=old["pause"])) == (409, "thread_changed")


def test_an_edit_leaves_another_pause(server):
    run = server.run("steps", {}, interrupt_before=["b"])
    edited = server.post(f"/threads/{run['thread_id']}/state", {"values": {"total": 10**6}})
    assert refusal(resume(server, run, pause=run["pause"])) == (409, "thread_changed")
    assert resume(server, run, pause=edited["pause"]).json()["status"] == "success"


def test_a_recovered_run_names_its_threads_pause(own_server, gates):
    server = own_server()
    gates.shut("a")
    run = server.submit("steps", {"port": gates.port}, interrupt_before=["c"])
    gates.wait_for("a")
    assert run["pause"] is server.get(f"/threads/{run['thread_id']}")["pause"] is None
    server.executors()[0].kill()
    gates.open("a")
    paused = server.wait(run)
    assert paused["attempt"] == 2
    assert resume(server, run, pause=paused["pause"]).json()["status"] == "success"


def test_the_client_names_the_pause_and_knows_its_own_edits(server):
    with Client(server.url) as mine, Client(server.url) as theirs:
        first = mine.run("steps", {}, interrupt_before=["b", "c"])
        mine.update_state(first.thread_id, {"total": 1})
        second = mine.wait(mine.resume(first))
        theirs.update_state(second, {"total": 2})
        for stale in (first, second):
            with pytest.raises(ClientError, match="thread_changed"):
                mine.resume(stale)
        assert mine.wait(mine.resume(mine.get_thread(first))).status == "success"


def test_the_clients_own_edit_does_not_hide_anothers_resume(server):
    with Client(server.url) as mine, Client(server.url) as theirs:
        started = mine.start("steps", {}, interrupt_before=["b", "c"])
        first = mine.wait(started)
        fork_point = mine.state(first).checkpoint_id
        theirs.wait(theirs.resume(first))
        mine.update_state(first, {"total": 1})
        for stale in (started, first):
            with pytest.raises(ClientError, match="thread_changed"):
                mine.resume(stale)
        assert mine.wait(mine.resume(first, checkpoint_id=fork_point)).status == "interrupted"


def test_an_answer_that_does_not_fit_its_schema_makes_no_run(server):
    run = server.run("typed_questions", {})
    for name in ("size", "quantity"):
        by_id = {run["interrupts"][0]["id"]: {name: "large"}}
        for misfit in ({"resume": {}}, {"resume": None}, {"answers": by_id}):
            refused = resume(server, run, **misfit)
            assert refusal(refused) == (422, "invalid_answer")
        assert f"answer.{name}" in refused.json()["detail"]
        assert server.get("/runs", thread_id=run["thread_id"])["runs"][0] == run
        run = server.resume(run, resume={name: 1})
    assert server.resume(run, resume="its schema is broken")["status"] == "success"


def test_a_repeated_answer_is_not_checked_against_the_next_question(server):
    run = server.run("typed_questions", {})
    path, key = f"/threads/{run['thread_id']}/resume?wait=60", {"idempotency-key": run["run_id"]}
    first, again = (server.http.post(path, json={"resume": {"size": 1}}, headers=key) for _ in "12")
    assert again.json() == first.json()
