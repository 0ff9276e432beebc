"""The inbox, the lists, and a thread's history."""

import json

import pytest
from playwright.sync_api import expect

from tests.console.helpers import (
    TIMED,
    expect_nodes,
    expect_status,
    new_gate,
    open_gate,
    press,
    shown_run,
    visit,
    watch,
)


def step(page, number):
    return page.get_by_role("article", name=f"Step {number}", exact=True).first


def test_the_inbox_is_answered_in_place_and_keeps_what_is_typed(page, server):
    first = server.run("approval", {"request": "a refund"})
    visit(page, server, "inbox")
    card = page.get_by_role("article", name=first["thread_id"])
    expect(card).to_contain_text("Send it? (yes or no)")
    card.get_by_label("Your answer").fill("yes")

    second = server.run("approval", {"request": "a reminder"})
    expect(page.get_by_role("article", name=second["thread_id"])).to_be_visible()
    expect(card.get_by_label("Your answer")).to_be_focused()
    with page.expect_request("**/resume") as sent:
        page.keyboard.press("Enter")
    assert sent.value.post_data_json == {"answers": {first["interrupts"][0]["id"]: "yes"}}
    expect(card).to_have_count(0)

    page.get_by_role("status").get_by_role("link").last.click()
    assert shown_run(page, server)["output"]["outcome"] == "sent"


@pytest.mark.parametrize("options", [TIMED, {}], ids=["debug", "default"])
def test_a_question_left_blank_stays_open(page, server, options):
    watch(page, server, server.run("two_questions", {}, **options))
    expect_nodes(page, left="interrupted", right="interrupted")
    press(page, "Send answers")
    expect(page.get_by_role("alert")).to_have_text("Give an answer first.")

    right = page.locator(".question", has_text="right?")
    right.get_by_role("switch").check()
    right.get_by_label("Your answer").fill("null")
    press(page, "Send answers")
    expect(page.locator(".question .value")).to_have_text(["left?"])
    page.get_by_label("Your answer").fill("42")
    press(page, "Send answer")
    assert shown_run(page, server)["output"]["log"] == [["left", "42"], ["right", None]]


def test_a_late_answer_is_refused(page, server):
    run = watch(page, server, server.run("approval", {"request": "a refund"}))
    page.get_by_label("Your answer").fill("yes")
    server.resume(run, resume="no")
    press(page, "Send answer")
    expect(page.get_by_role("alert")).to_contain_text("already answered")


def test_a_history_shows_what_each_step_changed(page, server):
    thread_id = "50% of #1?"
    server.run("failing", {"gate": "shut", "log": ["given"]}, thread_id=thread_id)
    server.run("failing", {"gate": "still shut"}, thread_id=thread_id)
    visit(page, server, "threads", thread_id)
    expect(page.get_by_role("alert")).to_contain_text("Failed in fetch")
    expect(page.locator(".checkpoint h3")).to_have_text(["first", "Input", "Run received"] * 2)
    expect(step(page, 1).locator(".change")).to_have_text(["log1first"])
    expect(step(page, 3).locator("del")).to_have_text("shut")
    expect(step(page, 3).locator("ins")).to_have_text("still shut")


def test_a_long_history_is_paged(page, server):
    run = server.run("large_tangle", {}, config={"recursion_limit": 30})
    visit(page, server, "threads", run["thread_id"])
    expect(page.locator(".checkpoint")).to_have_count(20)
    expect(page.locator(".checkpoint").last.locator(".change")).to_have_count(1)
    page.get_by_role("link", name="Older").click()
    expect(page.locator(".checkpoint h3").last).to_have_text("Run received")
    expect(page.get_by_role("heading", level=1)).to_be_in_viewport()


def test_a_busy_threads_history_is_read_again_only_when_it_has_grown(page, server):
    gate, asked = new_gate(), []
    run = server.submit("gated", {"gate": gate}, durability="sync")
    visit(page, server, "threads", run["thread_id"])
    expect(page.locator(".checkpoint")).to_have_count(3)
    page.on("request", lambda request: asked.append(request.url))
    for _ in range(2):
        page.wait_for_event("requestfinished", lambda request: "history?limit=1" in request.url)
    assert not [url for url in asked if url.endswith("/history")]
    open_gate(server, gate)
    expect(page.locator(".checkpoint")).to_have_count(5)


def test_a_subgraph_has_a_history_of_its_own(page, server):
    visit(page, server, "threads", server.run("research", {"topics": ["a"]})["thread_id"])
    step(page, 1).get_by_role("link", name="investigate").click()
    expect(page.locator(".checkpoint h3")).to_have_text(
        ["conclude", "search", "Input", "Run received"]
    )


def test_a_past_state_is_edited_and_run_from(page, server):
    run = server.run("briefing", {"query": "Oslo"})
    visit(page, server, "threads", run["thread_id"])
    press(step(page, 1), "Edit")
    press(step(page, 1), "query")
    assert json.loads(page.get_by_label("Update").input_value()) == {"query": "Oslo"}
    page.get_by_label("Update").fill('{"query": "Bergen"}')
    press(page, "Save as a new checkpoint")

    newest = page.locator(".checkpoint").first
    expect(newest).to_contain_text("State edited")
    expect(newest).to_contain_text("Branches from step 1")
    press(page, "Resume")
    assert "Bergen" in shown_run(page, server)["output"]["answer"]


def test_editing_a_list_with_a_reducer_replaces_it(page, server):
    thread_id = server.run("small_tangle", {})["thread_id"]
    visit(page, server, "threads", thread_id)
    press(step(page, 2), "Edit")
    press(step(page, 2), "log")
    update = page.get_by_label("Update")
    update.fill(update.input_value().replace("n1", "edited"))
    update.press("Control+Enter")
    expect(page.locator(".checkpoint").first.locator(".change")).to_have_text("log.1n1edited")
    assert server.get(f"/threads/{thread_id}/state")["values"]["log"] == ["n0", "edited"]


def test_an_edit_starts_from_the_exact_value_and_keeps_a_typo(page, server):
    thread_id = server.run("small_tangle", {"log": [1.0, 2**70]})["thread_id"]
    visit(page, server, "threads", thread_id)
    press(step(page, 0), "Edit")
    update = page.get_by_label("Update")
    update.fill("{oops")
    press(step(page, 0), "log")
    expect(page.get_by_role("alert")).to_contain_text("Update: Expected property name")
    expect(update).to_have_value("{oops")
    update.clear()
    press(step(page, 0), "log")
    assert repr(json.loads(update.input_value())) == repr({"log": {"__overwrite__": [1.0, 2**70]}})


def test_a_fork_keeps_the_context(page, server):
    run = server.run("order", {"item": "tea"}, context={"name": "Corner"})
    visit(page, server, "threads", run["thread_id"])
    press(step(page, 0), "Fork")
    press(page, "Run from here")
    forked = shown_run(page, server)
    assert forked["run_id"] != run["run_id"]
    assert forked["output"] == run["output"]


def test_a_fork_takes_new_input(page, server):
    thread_id = server.run("two_questions", {"log": ["kept"]})["thread_id"]
    server.run("two_questions", {"log": ["left behind"]}, thread_id=thread_id)
    visit(page, server, "threads", thread_id)
    press(step(page, 0), "Fork")
    page.get_by_role("link", name="Give new input").click()
    page.get_by_role("textbox", name="log").fill('["new"]')
    press(page, "Start run")
    expect(page.get_by_role("tablist")).to_be_visible()
    expect_status(page, "interrupted")
    assert server.get(f"/threads/{thread_id}/state")["values"]["log"] == ["kept", "new"]


def test_lists_are_filtered_paged_and_kept_fresh(page, server):
    for _ in range(26):
        server.run("opener", {"gate": "unused"})
    visit(page, server, "runs")
    page.get_by_role("combobox", name="graph").select_option("opener")
    page.wait_for_url("**graph=opener")
    expect(page.locator("tbody tr", has_text="opener")).to_have_count(25)
    newest = server.run("opener", {"gate": "unused"})
    expect(page.locator("tbody tr").first).to_contain_text(newest["run_id"][-8:])
    expect(page.get_by_role("link", name="Older")).to_have_attribute("href", older_than(server))
    page.get_by_role("link", name="Older").click()
    total = len(server.get("/runs", graph="opener", limit=50)["runs"])
    expect(page.locator("tbody tr")).to_have_count(total - 25)

    visit(page, server, "threads")
    page.get_by_role("heading", name="Threads").wait_for()
    page.get_by_role("combobox", name="status").select_option("drained")
    expect(page.get_by_text("No threads here yet.")).to_be_visible()


def test_a_list_of_runs_fetches_no_outputs(page, server):
    server.run("approval", {"request": "a refund"})
    with page.expect_response("**/runs?*") as listed:
        visit(page, server, "runs")
    assert {run["output"] for run in listed.value.json()["runs"]} == {None}


def older_than(server):
    cursor = server.get("/runs", graph="opener", limit=25)["next_cursor"]
    return f"#/runs?graph=opener&cursor={cursor}"
