"""Streaming and rendering messages with no LangChain."""

import asyncio
import sys
import threading

import pytest

from stepwire import InMemorySaver, message_to_openai, message_to_wire, stream_message
from tests.engine.chat_models import THREAD, chain, streamed
from tests.support.mock_llm import MockLLM, Reply

HI = {"messages": "Hi"}
CALL = {"name": "f", "args": {"a": "é"}, "id": "c", "type": "tool_call"}
OPENAI_CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"a": "é"}'}}


@pytest.fixture
def without_langchain(monkeypatch):
    monkeypatch.delitem(sys.modules, "langchain_core", raising=False)


def fragment(arguments, name=None, **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


@pytest.mark.parametrize("blocking", [True, False])
def test_each_message_is_sent_once(without_langchain, blocking):
    def agent(state):
        reply = stream_message(["Hel", "", None, "lo"], name="bot")
        return {"messages": [*state["messages"], reply, ("assistant", "whole")]}

    graph = chain(("sub", chain(agent)), checkpointer=InMemorySaver())
    options = {"stream_mode": "messages", "subgraphs": True}
    events = [data for _, data in streamed(graph, HI, THREAD, blocking=blocking, **options)]
    _, reply, whole = graph.get_state(THREAD).values["messages"]
    assert reply == {"role": "assistant", "name": "bot", "content": "Hello", "id": reply.id}
    assert [(message.content, message.id) for message, _ in events] == [
        *[(text, reply.id) for text in ("Hel", "lo", "")],
        ("whole", whole.id),
    ]
    assert events[2][0].chunk_position == "last"
    assert events[0][1] is events[2][1]
    assert events[0][1]["langgraph_node"] == "agent"


def test_the_stream_of_openais_sdk_is_taken_as_it_is(without_langchain):
    openai = pytest.importorskip("openai")
    with MockLLM() as llm, openai.OpenAI(base_url=llm.url, api_key="unused") as client:
        llm.script(Reply("On it", calls=[("f", {"a": 1}), ("g", "")]))
        chunks = client.chat.completions.create(model="mock", messages=[], stream=True)
        reply = stream_message(chunks)
    assert reply.content == "On it"
    assert [(call["name"], call["args"]) for call in reply.tool_calls] == [
        ("f", {"a": 1}),
        ("g", {}),
    ]
    assert reply.response_metadata == {"finish_reason": "tool_calls"}


@pytest.mark.parametrize(
    "pieces",
    [
        [
            fragment('{"a"', "f", index=0, id="1"),
            fragment("{}", "g", index=1, id="2"),
            fragment(": 1}", index=0),
        ],
        [fragment('{"a"', "f", id="1"), fragment(": 1}"), fragment("{}", "g", id="2")],
        [fragment('{"a": 1}', "f", index=0, id="1"), fragment("{}", "g", index=0, id="2")],
        [
            fragment('{"a"', "f", index=0, id="1"),
            fragment(": 1}", "f", index=0, id="1"),
            fragment("", "g", index=1, id="2"),
        ],
    ],
    ids=["interleaved", "no index", "one index", "repeated names"],
)
def test_tool_calls_are_joined_however_a_provider_cuts_them(pieces):
    calls = [(call["id"], call["name"], call["args"]) for call in stream_message(pieces).tool_calls]
    assert calls == [("1", "f", {"a": 1}), ("2", "g", {})]


def test_usage_is_kept():
    usage = {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}
    reply = stream_message(["a", {"choices": [], "usage": usage}])
    assert reply.usage_metadata == {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}


@pytest.mark.parametrize("piece", [b"bytes", 1, {"type": "content_block_delta", "delta": {}}])
def test_an_unknown_piece_is_refused(piece):
    with pytest.raises(TypeError, match="A piece of a message is"):
        stream_message([piece])


def test_a_sync_node_stops_reading_once_its_stream_is_closed():
    closed, ended, errors = threading.Event(), threading.Event(), []

    def pieces():
        yield "a"
        closed.wait(30)
        yield "b"

    def agent(state):
        try:
            stream_message(pieces())
        except asyncio.CancelledError as error:
            errors.append(error)
        ended.set()

    events = chain(agent).stream(HI, stream_mode="messages")
    next(events)
    events.close()
    closed.set()
    assert ended.wait(30) and errors


@pytest.mark.parametrize(
    "message",
    [
        "text",
        ("system", "text"),
        {"type": "human", "content": [{"type": "text", "text": "a"}], "name": "Al", "other": 1},
        {"role": "assistant", "content": None, "tool_calls": [OPENAI_CALL]},
        {"type": "ai", "content": "a", "tool_calls": [CALL], "response_metadata": {"a": 1}},
        {"role": "tool", "content": "a", "tool_call_id": "c", "status": "error", "artifact": [1]},
    ],
)
def test_a_plain_message_is_rendered_as_langchain_dumps_it(message):
    [converted] = pytest.importorskip("langchain_core.messages").convert_to_messages([message])
    wire = message_to_wire(message)
    assert message_to_wire(converted) == converted.model_dump() == wire | {"id": converted.id}
    assert message_to_wire(wire) == wire
    assert message_to_openai(message) == message_to_openai(converted)


def test_plain_chunks_add_up_as_langchains_do():
    chunk_class = pytest.importorskip("langchain_core.messages").AIMessageChunk
    pieces = ["a", fragment('{"a": ', "f", index=0, id="c"), fragment('"é"}', index=0)]
    graph = chain(("agent", lambda _: {"messages": stream_message(pieces)}))
    wires = [message_to_wire(chunk) for chunk, _ in streamed(graph, HI, stream_mode="messages")]
    first, *rest = [chunk_class(**wire) for wire in wires]
    assert wires[0] == first.model_dump()
    assert (first + rest).tool_calls == [CALL]


def test_a_tool_call_goes_back_to_openai_as_it_came():
    message = {"role": "assistant", "content": "", "tool_calls": [OPENAI_CALL]}
    assert message_to_openai(message_to_wire({**message, "id": "1"})) == message


@pytest.mark.parametrize("arguments", ['{"a": ', "[1]", "[" * 100_000], ids=["cut", "list", "deep"])
def test_broken_arguments_make_an_invalid_call_in_any_history(arguments):
    call = {"id": "c", "function": {"name": "f", "arguments": arguments}}
    reply = {"role": "assistant", "content": "", "tool_calls": [call]}
    stored = chain(("agent", lambda _: {"messages": reply})).invoke(HI)["messages"][-1]
    for wire in map(message_to_wire, (reply, stored)):
        assert not wire["tool_calls"]
        assert wire["invalid_tool_calls"][0]["args"] == arguments
