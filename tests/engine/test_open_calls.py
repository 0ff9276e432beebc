"""Closing the tool calls that a stopped run has left, in each provider's shape."""

from dataclasses import dataclass

import pytest

from stepwire import START, Command, InMemorySaver, MessagesState, StateGraph, ToolNode, interrupt
from stepwire.messages import closed_histories
from stepwire.messages.open_calls import NO_RESULT

USER = {"role": "user", "content": "hi"}


def asks(*ids, **fields):
    calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in ids]
    return {"role": "assistant", "tool_calls": calls, **fields}


def result(call_id, content=NO_RESULT):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def closed(history, *incoming):
    return closed_histories({"messages": history}, {"messages": list(incoming)}).get("messages")


def test_a_result_goes_right_after_its_call():
    history = [asks("a", "b"), result("a", "done"), USER]
    assert closed(history) == [*history[:2], result("b"), USER]


def test_an_id_that_is_used_again_needs_a_result_each_time():
    history = [asks("a"), USER, asks("a")]
    assert closed(history, result("a", "mine")) == [asks("a"), result("a"), USER, asks("a")]
    assert closed([asks("a"), result("a", "done"), asks("a")])[-1] == result("a")


def test_the_inputs_result_is_the_only_one():
    assert closed([asks("a"), result("a", "done")], result("a", "mine")) == [asks("a")]
    stored = result("a", "done") | {"id": "2"}
    assert closed([asks("a"), stored], stored) is None


def test_a_call_that_the_input_removes_gets_no_result():
    assert closed([asks("a", id="1")], {"role": "remove", "id": "1"}) is None


def test_anthropics_results_share_one_message():
    blocks = [{"type": "tool_use", "id": name, "name": name, "input": {}} for name in "abc"]
    answer = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "b"}]}
    added = closed([{"role": "assistant", "content": blocks}], answer)[1]
    closing = {"type": "tool_result", "content": NO_RESULT, "is_error": True}
    assert added == {"role": "user", "content": [closing | {"tool_use_id": name} for name in "ac"]}


def test_an_item_of_the_responses_api_gets_an_output():
    output = {"type": "function_call_output", "call_id": "a", "output": NO_RESULT}
    history = closed([{"type": "function_call", "call_id": "a", "name": "f"}])
    assert (history[1], closed(history)) == (output, None)


def test_langchains_messages_get_their_like():
    messages = pytest.importorskip("langchain_core.messages")
    block = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
    reply = messages.AIMessage(
        [block],
        tool_calls=[{"name": "f", "args": {}, "id": "a"}],
        invalid_tool_calls=[{"name": "f", "args": "{", "id": "b"}],
        response_metadata={"model_provider": "anthropic"},
    )
    added = [(item.type, item.tool_call_id, item.status) for item in closed([reply])[1:]]
    assert added == [("tool", "a", "error"), ("tool", "b", "error")]
    added = closed([messages.AIMessage([block])])[1]
    assert (added.type, added.content[0]["tool_use_id"]) == ("human", "a")


def test_other_lists_are_left_alone():
    @dataclass
    class Own:
        role: str
        tool_calls: list

    values = {
        "drafts": [asks("a")],
        "own": [USER, Own("assistant", [{"id": "a"}])],
        "odd": [1, None, int, {"role": ["assistant"]}, {"role": "assistant", "tool_calls": 3}],
    }
    assert closed_histories(values, "text") == {}


@pytest.mark.parametrize("as_command", [False, True])
async def test_a_call_that_had_finished_gets_its_own_result(as_command):
    def charge():
        """Charge the card."""
        message = {"role": "tool", "tool_call_id": "charge", "content": "charged"}
        return Command(update={"messages": [message]}) if as_command else "charged"

    def ship() -> str:
        """Book a courier."""
        return interrupt("Ship?")

    builder = StateGraph(MessagesState).add_node(ToolNode([charge, ship]))
    builder.add_conditional_edges(START, lambda s: [] if s["messages"][-1].content else "tools")
    graph, thread = builder.compile(InMemorySaver()), {"configurable": {"thread_id": "1"}}
    await graph.ainvoke({"messages": asks("charge", "ship", content="")}, thread)
    values = (await graph.arun({"messages": USER}, thread, winds_up=True)).values
    assert [message.content for message in values["messages"]] == ["", "charged", NO_RESULT, "hi"]
