"""Interrupts, breakpoints, and what a resume may and may not do."""

from tests.service.helpers import payloads, refusal


def try_resume(server, run, **body):
    return server.http.post(f"/threads/{run['thread_id']}/resume", json=body)


def test_an_answer_by_id_cannot_reach_the_next_question(server):
    first = server.run("questions", {})
    assert (first["status"], first["interrupts"][0]["value"]) == ("interrupted", "read?")
    answers = {first["interrupts"][0]["id"]: "yes"}
    second = server.resume(first, answers=answers)
    assert second["interrupts"][0]["value"] == "delete?"
    assert refusal(try_resume(server, first, answers=answers)) == (409, "interrupt_not_open")
    assert refusal(try_resume(server, first)) == (409, "answer_needed")
    assert server.resume(first, resume=None)["output"]["log"] == ["yes", None]
    assert refusal(try_resume(server, first, resume="late")) == (409, "interrupt_not_open")
    assert refusal(try_resume(server, first)) == (409, "nothing_to_resume")


def test_parallel_questions_are_answered_one_by_one(server):
    run = server.run("two_questions", {})
    left, right = run["interrupts"]
    assert refusal(try_resume(server, run, resume="which?")) == (409, "ambiguous_answer")
    assert server.resume(run, answers={right["id"]: "R"})["interrupts"] == [left]
    assert server.resume(run, resume="L")["output"]["log"] == ["L", "R"]


def test_a_resume_inherits_the_stopped_runs_options(server):
    run = server.run("steps", {}, interrupt_before=["b", "c"], stream_mode="updates")
    assert (run["status"], run["interrupts"], run["output"]["log"]) == ("interrupted", [], ["a"])
    second = server.resume(run)
    assert (second["status"], second["stream_mode"]) == ("interrupted", ["updates"])
    assert server.resume(run, stream_mode="custom")["stream_mode"] == ["custom"]


def test_context_and_configurable_reach_a_resumed_node(server):
    run = server.run(
        "typed",
        {"quantity": "2"},
        context={"currency": "NOK"},
        config={"configurable": {"tier": 1}},
    )
    assert server.resume(run, resume="ok")["output"]["note"] == "2 NOK 1 ok"


def test_a_resume_can_update_and_go_to_a_node(server):
    run = server.run("steps", {})
    again = server.resume(run, update={"log": ["edit"]}, goto="c")
    assert again["output"]["log"] == ["a", "b", "c", "edit", "c"]
    assert refusal(try_resume(server, run, goto="absent")) == (422, "unknown_node")


def test_a_question_holds_back_queued_runs_and_the_resume_goes_first(server, gates, thread):
    gates.shut("a")
    asking = server.submit("nested", {"port": gates.port}, thread_id=thread)
    held = server.submit("echo", {"value": "held"}, thread_id=thread)
    gates.open("a")
    assert server.wait(asking)["status"] == "interrupted"
    assert server.get(f"/runs/{held['run_id']}")["status"] == "pending"
    assert server.get(f"/threads/{thread}")["queued"] == 1

    assert server.resume(asking, resume="yes")["status"] == "success"
    assert server.wait(held)["output"]["log"] == ["a", "c", "held"]


def test_a_run_posted_after_the_pause_releases_the_queue(server, gates, thread):
    gates.shut("a")
    asking = server.submit("nested", {"port": gates.port}, thread_id=thread)
    server.submit("echo", {"value": "held"}, thread_id=thread)
    gates.open("a")
    server.wait(asking)
    assert server.run("echo", {"value": "new"}, thread_id=thread)["output"]["log"] == [
        "a",
        "held",
        "new",
    ]


def test_a_fork_from_a_paused_checkpoint_takes_the_new_answer(server):
    run = server.run("approval", {})
    paused_at = server.get(f"/threads/{run['thread_id']}/state")["checkpoint_id"]
    server.resume(run, resume="old")
    wrong = try_resume(server, run, answers={"absent": 1}, checkpoint_id=paused_at)
    assert refusal(wrong) == (409, "interrupt_not_open")
    assert server.resume(run, resume="new", checkpoint_id=paused_at)["output"]["log"] == [
        "new",
        "act",
    ]


def test_a_question_stays_open_when_its_step_is_cancelled(server, gates):
    gates.shut("slow")
    run = server.submit("asks_and_waits", {"port": gates.port})
    gates.wait_for("slow")
    assert server.post(f"/runs/{run['run_id']}/cancel", wait=60)["status"] == "cancelled"
    gates.open("slow")
    assert server.resume(run, resume="yes")["output"]["log"] == ["yes", "slow"]


def test_a_rolled_back_run_of_another_graph_leaves_the_thread_its_own(server, gates, thread):
    paused = server.run("approval", {}, thread_id=thread)
    gates.shut("b")
    other = server.submit("steps", {"port": gates.port}, thread_id=thread)
    gates.wait_for("b")
    server.post(f"/runs/{other['run_id']}/cancel", {"rollback": True}, wait=60)
    assert server.resume(paused, resume="yes")["output"]["log"] == ["yes", "act"]


def test_tasks_of_an_entrypoint_are_not_repeated(server, gates):
    run = server.run("functional", {"port": gates.port})
    assert server.resume(run, resume="yes")["output"] == ["first", "yes", "second"]
    assert gates.visits == {"first": 1, "second": 1}


def test_an_async_node_may_call_a_subgraph_and_the_store_blocking(server, gates):
    run = server.run("blocking_subgraph", {"port": gates.port})
    assert server.resume(run, resume="yes")["output"]["value"] == "yes"
    assert gates.visits == {"before": 1}


def test_an_interrupt_two_subgraphs_down_is_answered_after_a_restart(own_server, gates):
    server = own_server()
    run = server.run("nested", {"port": gates.port}, stream_mode="custom", subgraphs=True)
    server.restart()

    frames = list(server.follow(run))
    assert payloads(frames, "custom") == ["in a", "deep"]
    assert [part.partition(":")[0] for part in frames[1].data["ns"]] == ["middle", "inner"]
    assert payloads(server.follow(run, subgraphs=False), "custom") == ["in a"]
    state = server.get(f"/threads/{run['thread_id']}/state", subgraphs=True)
    innermost = state["tasks"][0]["state"]["tasks"][0]["state"]
    assert (innermost["next"], innermost["interrupts"]) == (["deep_question"], run["interrupts"])
    assert server.get(f"/threads/{run['thread_id']}/state", ns=innermost["ns"]) == innermost

    assert server.resume(run, resume="yes")["output"]["value"] == "yes"
    assert gates.visits == {"a": 1, "before": 1, "c": 1}
