"""A graph's form of messages follows its own code, and nothing is lost between forms."""

import sys
from importlib import import_module
from typing import Annotated, TypedDict

import pytest

pytest.importorskip("langchain_core")

from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, ToolMessage

import stepwire as sw
from stepwire.messages import Reply
from tests.engine.chat_models import THREAD, chain, streamed

HI = {"messages": "Hi"}
BROKEN = {"role": "ai", "content": "", "tool_calls": [{"id": "c", "name": "f", "args": "{"}]}
GRAPH = """
from stepwire import *
graph = StateGraph(MessagesState).add_node("a", lambda _: {}).add_edge(START, "a").compile()
"""
forms = pytest.mark.parametrize("form", ["plain", "langchain"])


@pytest.mark.parametrize(
    ("top", "form"),
    [
        ("", "plain"),
        ("import project.other", "plain"),
        ("from . import other", "plain"),
        ("if False:\n    import langchain_core", "plain"),
        ("def later():\n    import langchain_core", "plain"),
        ("import langchain_core", "langchain"),
        ("from .helper import NAME", "langchain"),
        ("import project.helper", "langchain"),
    ],
)
def test_only_the_graphs_own_imports_count(tmp_path, monkeypatch, top, form):
    (tmp_path / "project").mkdir()
    files = {"helper": "import langchain_core\nNAME = 'a'", "other": "", "flow": top + GRAPH}
    for name, text in files.items():
        (tmp_path / "project" / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        import_module("project.helper")
        assert import_module("project.flow").graph.message_form == form
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "project"]:
            del sys.modules[name]


def test_messages_come_back_whole_from_a_subgraph_of_the_other_form():
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    calls = [{"name": "f", "args": {}, "id": "c"}]
    history = [
        ChatMessage("a", role="critic", id="0"),
        AIMessage("b", id="1", tool_calls=calls, usage_metadata=usage, additional_kwargs={"k": 1}),
        ToolMessage("c", id="2", tool_call_id="c", artifact=[1], status="error"),
    ]
    sub = chain(("a", lambda s: {"messages": s["messages"][-1]["content"]}), message_form="plain")
    *kept, added = chain(("sub", sub)).invoke({"messages": history})["messages"]
    assert (kept, type(added)) == (history, HumanMessage)


@pytest.mark.parametrize(("old", "new"), [("plain", "langchain"), ("langchain", "plain")])
def test_a_resumed_node_and_a_users_reducer_have_the_graphs_form(old, new):
    class State(TypedDict):
        messages: Annotated[list, lambda left, right: sw.add_messages(left, right)[-9:]]

    def ask(state):
        sw.interrupt("?")
        assert isinstance(state["messages"][0], dict) == (new == "plain")
        return HI

    options = {"state": State, "checkpointer": sw.InMemorySaver()}
    chain(ask, message_form=old, **options).invoke(HI, THREAD)
    output = chain(ask, message_form=new, **options).invoke(sw.Command(resume=1), THREAD)
    assert [isinstance(item, dict) for item in output["messages"]] == [new == "plain"] * 2


@forms
def test_reasoning_and_signatures_go_back_to_the_provider(form):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    call["extra_content"] = {"google": {"thought_signature": "s"}}
    deltas = [{"reasoning_content": "ha"}, {"reasoning_content": "ha"}, {"tool_calls": [call]}]
    sent = {"role": "assistant", "content": "", "reasoning_content": "haha", "tool_calls": [call]}
    for reply in (sw.stream_message(deltas), sent):
        output = chain(("a", lambda _: {}), message_form=form).invoke({"messages": reply})
        assert sw.message_to_openai(output["messages"][0]) == sent


def test_the_openai_format_keeps_ids_and_fields():
    message = AIMessage("hi", id="1", additional_kwargs={"card": 7})
    assert sw.add_messages([], message, format="langchain-openai") == [message]


def test_blocks_add_up_as_langchains_do():
    blocks = [
        {"type": "thinking", "thinking": "Hm", "index": 0},
        {"type": "thinking", "signature": "s", "index": 0},
        {"type": "text", "text": "a", "citations": [{"url": "1"}], "index": 1},
        {"type": "text", "citations": [{"url": "2"}], "index": 1},
        {"type": "new_kind", "data": "a", "index": 2},
        {"type": "new_kind", "data": "a", "index": 2},
        {"type": "tool_use", "id": "c", "index": 3},
        {"type": "input_json_delta", "partial_json": "{}", "index": 3},
    ]
    chunks = [import_module("langchain_core.messages").AIMessageChunk([item]) for item in blocks]
    reply = Reply({})
    for chunk in chunks:
        reply.add(sw.message_to_wire(chunk))
    assert reply.message()["content"] == (chunks[0] + chunks[1:]).content
    assert reply.blocks[0].standard() == {"type": "reasoning", "reasoning": "Hm", "signature": "s"}


@forms
@pytest.mark.parametrize("by_tools", [True, False])
def test_a_broken_call_is_answered_once(form, by_tools):
    nodes = [("a", lambda _: {"messages": BROKEN}), *[sw.ToolNode([])] * by_tools]
    graph = chain(*nodes, ("b", lambda _: HI), message_form=form)
    _, reply, result, _ = map(sw.message_to_openai, graph.invoke(HI)["messages"])
    assert reply["tool_calls"][0]["id"] == result["tool_call_id"] == "c"
    assert sw.tools_condition([BROKEN]) == "tools"


@forms
@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize("place", ["subgraph", "finished subgraph", "task"])
def test_a_resume_sends_no_message_again(form, blocking, place):
    says = ("say", lambda _: {"messages": ("ai", "once")})
    asks = ("ask", lambda _: sw.interrupt("?") and None)
    say = sw.task(lambda: AIMessage("once"))

    def calls(state):
        is_task = place == "task"
        update = {"messages": say().result()} if is_task else chain(says).invoke(state)
        sw.interrupt("?")
        return update

    node = chain(says, asks) if place == "subgraph" else calls
    options = {"checkpointer": sw.InMemorySaver(), "message_form": form}
    graph = chain(("a", node), ("echo", lambda state: state), **options)
    how = {"blocking": blocking, "stream_mode": "messages", "subgraphs": True}
    runs = [streamed(graph, input, THREAD, **how) for input in (HI, sw.Command(resume=1))]
    assert [data[0].content for run in runs for _, data in run] == ["once"]


def test_ui_messages_are_streamed_and_kept_unless_their_attempt_fails():
    class State(TypedDict):
        ui: Annotated[list, sw.ui_message_reducer]

    def show(_, runtime):
        if runtime.execution_info.node_attempt == 1:
            sw.push_ui_message("lost", {})
            raise ConnectionError
        sw.push_ui_message("card", {"a": 1}, id="1")
        sw.push_ui_message("card", {"b": 2}, id="1", merge=True, message={"id": "m"})
        sw.delete_ui_message(sw.push_ui_message("gone", {})["id"])

    retry = sw.RetryPolicy(initial_interval=0, jitter=False)
    graph = sw.StateGraph(State).add_node(show, retry_policy=retry).set_entry_point("show")
    *events, (_, last) = graph.compile().stream({"ui": []}, stream_mode=["custom", "values"])
    [card] = last["ui"]
    assert (card["props"], card["metadata"]["message_id"]) == ({"a": 1, "b": 2}, "m")
    assert [mode for mode, _ in events].count("custom") == 5
    with pytest.raises(ValueError, match="doesn't exist"):
        sw.ui_message_reducer([], {"type": "remove-ui", "id": "1"})
