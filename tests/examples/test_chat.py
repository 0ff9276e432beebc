import asyncio
import importlib
import subprocess
import sys

import pytest

from stepwire import Command, InMemorySaver
from stepwire_server.examples import chat
from tests.support.mock_llm import MockLLM, Reply

THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture
def llm(monkeypatch):
    with MockLLM() as llm:
        for name, value in llm.env.items():
            monkeypatch.setenv(name, value)
        yield llm


@pytest.fixture(params=["plain", "langchain"])
def graph(request, monkeypatch):
    """Another graph of the same server may have imported LangChain."""
    if request.param == "plain":
        monkeypatch.delitem(sys.modules, "langchain_core", raising=False)
    else:
        pytest.importorskip("langchain_core")
    return importlib.reload(chat).graph.copy({"checkpointer": InMemorySaver()})


def send(to):
    return "send_message", {"to": to, "text": "Hi"}


async def test_tokens_arrive_while_the_model_is_still_replying(llm, graph):
    gate, chunks = llm.hold(after=2), []
    async for chunk, metadata in graph.astream(
        {"messages": "a\u2028b"}, THREAD, stream_mode="messages"
    ):
        assert metadata["langgraph_node"] == "agent"
        chunks.append(chunk)
        if len(chunks) == 2:
            gate.open()
    reply = (await graph.aget_state(THREAD)).values["messages"][-1]
    assert [chunk.content for chunk in chunks] == ["You", " said:", " a\u2028b", ""]
    assert {chunk.id for chunk in chunks} == {reply.id}
    assert reply.content == "You said: a\u2028b"
    assert llm.requests[0]["authorization"] == "Bearer mock-secret"
    assert llm.requests[0]["messages"] == [{"role": "user", "content": "a\u2028b"}]


async def test_each_approval_answers_its_own_call(llm, graph):
    llm.script(Reply(calls=[send("Al"), send("Bo")]))
    asked = (await graph.ainvoke({"messages": "Greet them"}, THREAD))["__interrupt__"]
    ids = {question.value["to"]: question.id for question in asked}
    await graph.ainvoke(Command(resume={ids["Bo"]: "yes"}), THREAD)
    output = await graph.ainvoke(Command(resume="no"), THREAD)
    assert output["messages"][-1].content == "Result: Not sent. The user said: no Sent to Bo."
    sent = llm.requests[-1]["messages"]
    assert [message["role"] for message in sent] == ["user", "assistant", "tool", "tool"]
    assert [call["id"] for call in sent[1]["tool_calls"]] == [m["tool_call_id"] for m in sent[2:]]


async def test_the_model_is_told_of_a_tool_that_fails(llm, graph):
    output = await graph.ainvoke({"messages": 'call current_time {"timezone": "Mars"}'}, THREAD)
    assert "No time zone found" in output["messages"][-1].content


async def test_new_input_at_an_approval_leaves_no_call_unanswered(llm, graph):
    llm.script(Reply(calls=[send("Al")]))
    await graph.ainvoke({"messages": "Greet Al"}, THREAD)
    await graph.arun({"messages": "Never mind"}, THREAD, winds_up=True)  # As the service does.
    roles = [message["role"] for message in llm.requests[-1]["messages"]]
    assert roles == ["user", "assistant", "tool", "user"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply("Bad key mock-secret", status=401), r"HTTP 401.*Bad key \[key\]"),
        (Reply("one two three", cut_after=2), "ended early"),
    ],
)
async def test_a_bad_reply_fails_the_run_and_is_not_kept(llm, graph, reply, cause):
    llm.script(reply)
    with pytest.raises(chat.ModelError, match=cause):
        await graph.ainvoke({"messages": "Hi"}, THREAD)
    output = await graph.ainvoke(None, THREAD)
    assert [message.content for message in output["messages"]] == ["Hi", "You said: Hi"]


async def test_cancelling_a_run_stops_its_request(llm, graph):
    gate = llm.hold()
    run = asyncio.create_task(graph.ainvoke({"messages": "Hi"}, THREAD))
    await asyncio.to_thread(gate.wait)
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    assert (await graph.aget_state(THREAD)).next == ("agent",)


async def test_only_the_environment_configures_it(llm, graph, monkeypatch):
    monkeypatch.delenv("OPENAI_MODEL")
    with pytest.raises(chat.ModelError, match="set OPENAI_MODEL"):
        await graph.ainvoke({"messages": "Hi"}, {"thread_id": "1", "model": "mock"})
    assert not llm.requests


def test_it_runs_without_importing_langchain(llm):
    program = """
import asyncio, sys
from stepwire_server.examples.chat import graph
output = asyncio.run(graph.ainvoke({"messages": "call current_time {}"}))
assert output["messages"][-1]["content"].startswith("Result: 2"), output
assert not [name for name in sys.modules if name.startswith("lang")]
"""
    subprocess.run([sys.executable, "-c", program], check=True)
