"""Threads, their state and their history."""

import json

from tests.service.helpers import refusal


def test_the_inbox_lists_threads_by_status_graph_and_metadata(server, thread):
    mine = {"desk": thread, "tier": {"level": 1}}
    paused = [server.run("approval", {}, metadata=mine)["thread_id"] for _ in range(3)]
    server.run("counter", {}, metadata=mine)
    server.run("approval", {}, metadata={"desk": "other"})

    wanted = {"status": "interrupted", "metadata": json.dumps(mine), "limit": 2}
    first = server.get("/threads", **wanted)
    second = server.get("/threads", **wanted, cursor=first["next_cursor"])
    listed = first["threads"] + second["threads"]
    assert [item["thread_id"] for item in listed] == paused[::-1]
    assert (listed[0]["interrupts"][0]["value"], second["next_cursor"]) == ("go?", None)
    assert len(server.get("/threads", graph="counter", metadata=json.dumps(mine))["threads"]) == 1


def test_later_metadata_replaces_earlier(server, thread):
    server.run("counter", {}, thread_id=thread, metadata={"stage": thread, "kept": 1})
    server.run("counter", {}, thread_id=thread, metadata={"stage": "later"})
    assert server.get(f"/threads/{thread}")["metadata"] == {"stage": "later", "kept": 1}
    assert server.get("/threads", metadata=json.dumps({"stage": thread}))["threads"] == []


def test_a_page_of_large_states_ends_early_and_none_is_skipped(server, thread):
    for letter in "abcde":
        server.run("echo", {"value": letter * 700_000}, thread_id=thread)
    listings = {"checkpoints": (f"/threads/{thread}/history", 15), "runs": ("/runs", 5)}
    for name, (path, count) in listings.items():
        pages = [server.get(path, thread_id=thread, limit=1000)]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(server.get(path, thread_id=thread, limit=1000, cursor=cursor))
        items = [item for page in pages for item in page[name]]
        assert len(pages) > 1
        assert len({item.get("checkpoint_id") or item["run_id"] for item in items}) == count


def test_a_long_history_comes_whole_and_in_order(server, thread):
    for number in range(25):
        server.run("echo", {"value": number}, thread_id=thread)
    page = server.get(f"/threads/{thread}/history", limit=1000)
    steps = [state["metadata"]["step"] for state in page["checkpoints"]]
    assert (steps, page["next_cursor"]) == (list(range(73, -2, -1)), None)


def test_history_is_paged_and_any_checkpoint_can_be_read_and_forked(server, thread):
    run = server.run("steps", {}, thread_id=thread)
    first = server.get(f"/threads/{thread}/history", limit=3)
    second = server.get(f"/threads/{thread}/history", limit=3, cursor=first["next_cursor"])
    history = first["checkpoints"] + second["checkpoints"]
    assert [state["next"] for state in history] == [[], ["c"], ["b"], ["a"], ["__start__"]]
    assert {state["metadata"]["run_id"] for state in history} == {run["run_id"]}

    after_a = history[2]["checkpoint_id"]
    assert server.get(f"/threads/{thread}/state", checkpoint_id=after_a) == history[2]
    forked = server.run("steps", None, thread_id=thread, checkpoint_id=after_a)
    assert forked["output"]["log"] == ["a", "b", "c"]
    absent = {"graph": "steps", "thread_id": thread, "checkpoint_id": "absent"}
    assert refusal(server.http.post("/runs", json=absent)) == (404, "checkpoint_not_found")


def test_an_edit_decides_what_runs_next(server, thread):
    run = server.run("steps", {}, thread_id=thread)
    state = server.post(f"/threads/{thread}/state", {"values": {"log": ["edit"]}, "as_node": "b"})
    assert (state["next"], state["metadata"]["source"]) == (["c"], "update")
    assert server.resume(run)["output"]["log"] == ["a", "b", "c", "edit", "c"]


def test_an_edit_keeps_the_question_open(server):
    run = server.run("approval", {})
    server.post(f"/threads/{run['thread_id']}/state", {"values": {"log": ["edit"]}})
    assert server.get(f"/threads/{run['thread_id']}")["interrupts"] == run["interrupts"]
    assert server.resume(run, resume="yes")["output"]["log"] == ["edit", "yes", "act"]


def test_a_bad_edit_changes_nothing(server, thread):
    server.run("steps", {}, thread_id=thread)
    path = f"/threads/{thread}/state"
    before = server.get(path)
    for body, code in [
        ({"values": {"absent": 1}}, "invalid_input"),
        ({"values": {"log": 1}}, "invalid_request"),
        ({"values": {}, "as_node": "absent"}, "unknown_node"),
    ]:
        assert refusal(server.http.post(path, json=body)) == (422, code)
    assert server.get(path) == before


def test_a_deleted_thread_takes_its_runs_along_and_its_id_starts_afresh(server, thread):
    run = server.run("counter", {}, thread_id=thread)
    assert server.http.delete(f"/threads/{thread}").status_code == 204
    assert refusal(server.http.get(f"/runs/{run['run_id']}")) == (404, "run_not_found")
    assert refusal(server.http.delete(f"/threads/{thread}")) == (404, "thread_not_found")
    assert server.run("counter", {}, thread_id=thread)["output"]["total"] == 1
