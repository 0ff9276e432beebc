"""Starting, following and steering a run."""

import json

import pytest
from playwright.sync_api import expect

from tests.console.helpers import (
    TIMED,
    expect_nodes,
    expect_status,
    new_gate,
    open_gate,
    open_tab,
    press,
    shown_run,
    visit,
    watch,
)


def test_a_form_is_made_from_the_schema(page, server):
    visit(page, server, "graphs", "order")
    page.get_by_label("item").fill("tea")
    page.get_by_label("quantity").fill("12345678901234567891")
    page.get_by_label("price").fill(" .5 ")
    page.get_by_label("urgent").select_option("true")
    page.get_by_label("size").select_option("large")
    page.get_by_label("tags").fill("green\n\nloose\n")
    page.get_by_label("city").fill("Bergen")
    page.get_by_label("extra").fill('{"weight": 1.0}')
    page.get_by_role("textbox", name="name").fill("Corner")
    press(page, "Start run")

    output = shown_run(page, server)["output"]
    assert output == {
        "item": "tea",
        "quantity": 12345678901234567891,
        "price": 0.5,
        "urgent": True,
        "size": "large",
        "tags": ["green", "loose"],
        "address": {"city": "Bergen"},
        "extra": {"weight": 1.0},
        "shop": "Corner",
    }
    assert isinstance(output["extra"]["weight"], float)
    expect(open_tab(page, "Output")).to_contain_text("12345678901234567891")


def test_input_moves_between_the_form_and_json_without_loss(page, server):
    visit(page, server, "graphs", "research")
    as_json = page.get_by_role("switch", name="Edit as JSON")
    page.get_by_label("topics").fill("tides")
    as_json.check()
    text = page.get_by_label("input")
    assert json.loads(text.input_value()) == {"topics": ["tides"]}

    text.fill('{"topics": ["two\\nlines"]}')
    as_json.click()
    expect(page.get_by_text("The form can't hold this value")).to_be_visible()
    press(page, "Start run")
    assert shown_run(page, server)["output"]["topics"] == ["two\nlines"]


@pytest.mark.parametrize(
    ("field", "text", "complaint"),
    [
        ("quantity", "1,200", "quantity: Give a number"),
        ("extra", "{'a': 1}", "extra: Expected property name"),
        ("quantity", "1.5", "input.quantity: Input should be a valid integer"),
    ],
)
def test_bad_input_is_explained_and_kept(page, server, field, text, complaint):
    visit(page, server, "graphs", "order")
    page.get_by_label(field).fill(text)
    press(page, "Start run")
    expect(page.get_by_role("alert")).to_contain_text(complaint)
    expect(page.get_by_label(field)).to_have_value(text)


@pytest.mark.parametrize(
    "options", [TIMED, {"stream_mode": "tasks"}, {}], ids=["debug", "tasks", "default"]
)
def test_nodes_light_up_and_a_reload_shows_the_same(page, server, options):
    gate = new_gate()
    watch(page, server, server.submit("gated", {"gate": gate}, **options))
    for _ in range(2):
        expect_nodes(page, first="done", quick="done", slow="running", last="")
        expect(page.get_by_role("tabpanel")).to_contain_text("waiting for slow", ignore_case=True)
        page.reload()
    expect_status(page, "running")

    open_gate(server, gate)
    expect_status(page, "success")
    expect_nodes(page, slow="done", last="done", __end__="done")
    expect(page.locator(".task")).to_have_count(4)
    expect(page.locator(".wire:not(.taken)")).to_have_count(0)


def test_a_run_that_records_only_values_says_what_is_missing(page, server):
    watch(page, server, server.run("briefing", {"query": "Oslo"}, stream_mode="values"))
    expect(page.get_by_role("tabpanel")).to_contain_text("records no tasks or updates")
    expect(open_tab(page, "Messages")).to_contain_text("doesn't record messages")
    expect(open_tab(page, "Events").get_by_role("option")).to_have_count(5)
    expect_nodes(page, __end__="done")


def test_a_task_shows_its_input_and_then_its_result(page, server):
    gate = new_gate()
    watch(page, server, server.submit("gated", {"gate": gate}, **TIMED))
    page.locator(".task", has_text="slow").dispatch_event("mousedown")
    details = page.get_by_role("region", name="Details")
    expect(details).to_contain_text(gate)
    open_gate(server, gate)
    expect(details).to_contain_text("0slow")


def test_a_queued_run_waits_its_turn(page, server):
    first, second = new_gate(), new_gate()
    thread_id = server.submit("gated", {"gate": first})["thread_id"]
    watch(page, server, server.submit("gated", {"gate": second}, thread_id=thread_id, **TIMED))
    expect(page.get_by_text("Waiting for its turn")).to_be_visible()
    open_gate(server, first)
    expect_status(page, "running")
    open_gate(server, second)
    expect_status(page, "success")


@pytest.mark.parametrize("options", [TIMED, {"subgraphs": True}], ids=["debug", "default"])
def test_a_subgraph_shows_its_own_tasks(page, server, options):
    watch(page, server, server.run("research", {"topics": ["a", "b"]}, **options))
    inside = ["investigate", "search", "conclude"]
    expect(page.locator(".task .name")).to_have_text(["plan", *inside, *inside, "report"])
    expect(page.locator("[data-node='investigate:search'] .counter")).to_have_text("\u00d72")
    expect(page.locator(".wire:not(.taken)")).to_have_count(1)


def test_tokens_are_shown_as_they_are_written(page, server):
    gate = new_gate()
    visit(page, server, "graphs", "talker")
    page.get_by_label("messages").fill(gate)
    press(page, "Start run")
    text = open_tab(page, "Messages").locator(".message .body")
    expect(text).to_have_text("Hello, dear")
    open_gate(server, gate)
    expect(text).to_have_text("Hello, dear reader.")


def test_a_tool_call_reads_the_same_in_pieces_and_in_the_state(page, server):
    watch(page, server, server.run("caller", {"messages": [{"role": "user", "content": "Tea?"}]}))
    said = 'Looking. → find {"q":"tea"}'
    expect(open_tab(page, "Messages").locator(".body")).to_have_text([said])
    expect(open_tab(page, "Output")).to_contain_text(f"0user Tea?1assistant {said}")


def test_events_are_filtered_by_mode_and_a_large_one_is_fetched_whole(page, server):
    query = "x" * 5000 + "the end"
    watch(page, server, server.run("briefing", {"query": query}))
    events = open_tab(page, "Events")
    press(events, "custom 2")
    expect(events.get_by_role("option")).to_contain_text(["Fetching the"] * 2)

    press(events, "values 4")
    events.get_by_role("option").nth(1).click()
    details = page.get_by_role("region", name="Details")
    expect(details).to_contain_text("topicweather")
    details.get_by_role("button", name="more characters").click()
    expect(details).to_contain_text(query)


def test_a_long_text_is_cut_between_characters(page, server):
    text = "a" + "🙂" * 6000
    watch(page, server, server.run("markup", {"text": text}))
    blocks = open_tab(page, "Messages").locator(".message .text")
    expect(blocks).to_have_text([text[:5000], text[5000:]])
    expect(page.locator(".question .text")).to_have_text(f"{text[:250]}Show 11,502 more characters")


def test_drain_and_resume(page, server):
    gate = new_gate()
    watch(page, server, server.submit("gated", {"gate": gate}, **TIMED))
    expect_nodes(page, slow="running")
    press(page, "Drain")
    expect(page.get_by_role("button", name="Draining…")).to_be_visible()
    open_gate(server, gate)
    expect_status(page, "drained")
    expect_nodes(page, slow="done", last="")

    press(page, "Resume")
    assert shown_run(page, server)["output"]["log"] == ["first", "quick", "slow", "last"]


def test_cancel_and_resume(page, server):
    gate = new_gate()
    cancelled = watch(page, server, server.submit("gated", {"gate": gate}, **TIMED))
    expect_nodes(page, quick="done", slow="running")
    press(page, "Cancel")
    expect_status(page, "cancelled")
    expect_nodes(page, slow="stopped")

    open_gate(server, gate)
    press(page, "Resume")
    assert shown_run(page, server)["output"]["log"] == ["first", "quick", "slow", "last"]
    watch(page, server, cancelled)
    expect(page.get_by_text("The thread is now at run")).to_be_visible()


@pytest.mark.parametrize("options", [TIMED, {}], ids=["debug", "default"])
def test_a_failed_run_shows_its_node_and_error(page, server, options):
    gate = new_gate()
    watch(page, server, server.run("failing", {"gate": gate}, **options))
    expect(page.get_by_role("alert")).to_have_text("Failed in fetchValueError: No such city.")
    expect_nodes(page, first="done", fetch="error")

    open_gate(server, gate)
    press(page, "Retry")
    assert shown_run(page, server)["output"]["log"] == ["first", "fetch"]


def test_a_crash_is_followed_through_with_nothing_repeated(page, start_server, config):
    server, gate = start_server(config=config), new_gate()
    input = {"messages": [{"role": "user", "content": gate}]}
    run = watch(page, server, server.submit("talker", input, durability="sync", **TIMED))
    text = open_tab(page, "Messages").locator(".message .body")
    expect(text).to_have_text("Hello, dear")

    server.kill()
    expect(page.get_by_text("Reconnecting…")).to_be_visible()
    server.start()
    open_gate(server, gate)
    expect_status(page, "success")
    expect(text).to_have_text(["Hello, dear reader."])
    expect(open_tab(page, "Timeline")).to_contain_text("Restarted after a crash")
    expect_nodes(page, speak="done")
    inputs = sum(frame.event == "values" for frame in server.follow(run))
    expect(open_tab(page, "Events").get_by_role("button", name="values")).to_have_text(
        f"values {inputs}"
    )


def test_fifty_thousand_events_are_all_there_in_few_elements(page, server):
    gate, count = new_gate(), 25_000
    modes = ["messages", "custom"]
    watch(page, server, server.submit("flood", {"gate": gate, "count": count}, stream_mode=modes))
    events = open_tab(page, "Events")
    open_gate(server, gate)
    expect_status(page, "success")
    expect(events.get_by_role("option").last).to_contain_text("success")

    page.reload()
    expect(events.get_by_role("button", name="all")).to_have_text("all 50,002")
    press(events, "custom 25,000")
    events.get_by_role("listbox").press("End")
    expect(page.get_by_role("region", name="Details")).to_contain_text("number24999")
    text = open_tab(page, "Messages").locator(".message .body").text_content()
    assert text == "".join(f"word{number} " for number in range(count))
    assert page.locator("*").count() < 1000
