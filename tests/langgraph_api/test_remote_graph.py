"""LangGraph's `RemoteGraph`, against a real server."""

from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteException, RemoteGraph
from langgraph.types import Command
from langgraph_sdk import get_sync_client

from tests.langgraph_api.chatting import Gate, all_flavours, is_mid_reply, say, texts


@pytest.fixture
def sdk(server):
    with get_sync_client(url=f"{server.url}/langgraph", api_key=None) as client:
        yield client


@pytest.fixture
def graph(sdk):
    return RemoteGraph("chat", sync_client=sdk)


@pytest.fixture
def thread():
    return str(uuid4())


@pytest.fixture
def config(thread):
    return {"configurable": {"thread_id": thread}}


def stream_to_gate(graph, gate, config):
    """The stream, once the reply is held at the gate."""
    stream = graph.stream(say(gate.text), config, stream_mode=["messages", "values"])
    next(filter(is_mid_reply, stream))
    return stream


@all_flavours
def test_chat(graph, config):
    pairs = list(graph.stream(say("hi"), config, stream_mode="messages"))
    assert [chunk["content"] for chunk, _ in pairs][:3] == ["You ", "said: ", "hi"]
    assert texts(graph.invoke(say("ho"), config))[2:] == ["ho", "You said: ho"]
    assert {"agent", "refund"} <= graph.get_graph().nodes.keys()


@all_flavours
def test_tool_approval(graph, config):
    assert "__interrupt__" in graph.invoke(say("refund"), config)
    assert graph.get_state(config).next == ("refund",)
    done = graph.invoke(Command(resume="yes", update={"turns": 5}), config)
    assert (texts(done)[-1], done["turns"]) == ("Refund: yes", 6)


def test_edit_and_branch(graph, config):
    graph.invoke(say("one"), config)
    graph.invoke(say("two"), config)
    asked = next(state for state in graph.get_state_history(config) if state.next == ("agent",))
    edit = {"messages": [asked.values["messages"][-1] | {"content": "deux"}]}
    branch = graph.update_state(asked.config, edit)
    assert texts(graph.get_state(branch).values)[-1] == "deux"
    assert texts(graph.invoke(None, branch)) == ["one", "You said: one", "deux", "You said: deux"]


def test_as_a_node_of_a_graph_with_more_keys(graph, config):
    class Wider(MessagesState):
        topic: str

    parent = StateGraph(Wider).add_node("remote", graph).add_edge(START, "remote").compile()
    result = parent.invoke({**say("hi"), "topic": "x"}, config)
    assert [message.content for message in result["messages"]] == ["hi", "You said: hi"]


def test_a_run_outlives_its_caller(server, sdk, graph, thread, config):
    gate = Gate(server)
    stream_to_gate(graph, gate, config).close()
    gate.open()
    sdk.runs.join(thread, sdk.runs.list(thread)[0]["run_id"])
    assert texts(graph.get_state(config).values) == [gate.text, gate.reply]


@pytest.mark.parametrize(("how", "error"), [("cancel", "RunCancelled"), ("drain", "GraphDrained")])
def test_a_stopped_run_raises(server, sdk, graph, thread, config, how, error):
    gate = Gate(server)
    stream = stream_to_gate(graph, gate, config)
    server.post(f"/runs/{sdk.runs.list(thread)[0]['run_id']}/{how}")
    gate.open()
    with pytest.raises(RemoteException, match=error):
        list(stream)


def test_double_texting(server, graph, config):
    stream = stream_to_gate(graph, Gate(server), config)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(list, stream)
        second = graph.invoke(say("two"), config, multitask_strategy="rollback")
    assert texts(second) == ["two", "You said: two"]
    assert isinstance(first.exception(), RemoteException)


@pytest.mark.parametrize("how", ["shutdown", "crash"])
def test_restart_mid_stream(server, graph, config, how):
    gate = Gate(server)
    stream = stream_to_gate(graph, gate, config)
    gate.restart_server(how)
    last = list(stream)[-1].data
    assert (texts(last), last["turns"]) == ([gate.text, gate.reply], 1)
