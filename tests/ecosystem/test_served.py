"""The libraries' agents through a real server, and that server's graphs as nodes of others."""

import asyncio
import json
import os
from uuid import uuid4

import pytest
from langgraph.graph import MessagesState
from langgraph.pregel.remote import RemoteGraph
from langgraph_sdk import get_client, get_sync_client

from tests.ecosystem.agents import AGENTS, HERE
from tests.ecosystem.comparing import (
    GREETING,
    answer_to,
    chain,
    on_langgraph,
    outcome,
    same_on_both,
)
from tests.engine.observing import plain
from tests.support.server import Server

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    names = [*AGENTS, "speaking", "asking", "reading", "relaying"]
    graphs = {name: f"tests.ecosystem.served:{name}" for name in names}
    config = folder / "langgraph.json"
    config.write_text(json.dumps({"dependencies": ["."], "graphs": graphs}))
    path = os.pathsep.join([str(HERE.parent.parent), os.environ.get("PYTHONPATH", "")])
    env = {"PYTHONPATH": path, "LANGSMITH_TRACING": "false"}
    with Server(folder, f"sqlite:///{folder}/stepwire.db", config=config, env=env) as running:
        yield running


@pytest.fixture(scope="module")
def paused(server):
    """Each agent's first run, which has paused on a server that was then killed."""
    runs = {name: server.run(name, GREETING) for name in AGENTS}
    server.kill()
    server.start()
    return runs


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_goes_on_after_a_kill(server, paused, name):
    expected = outcome(on_langgraph(AGENTS[name]()), GREETING)
    run = paused[name]
    for questions in expected["asked"]:
        assert run["status"] == "interrupted", run["error"]
        assert [it["value"] for it in run["interrupts"]] == questions
        run = server.resume(run, resume=answer_to(questions[0]))
    assert run["status"] == "success", run
    ours = [[it["type"], it["content"]] for it in run["output"]["messages"]]
    assert plain(ours) == plain([[it.type, it.content] for it in expected["result"]["messages"]])


def test_a_node_reads_its_own_thread(server):
    run = server.run("reading", {"log": []}, durability="sync")
    assert run["output"]["log"] == [1, {"log": [1]}, {}, [["read"], ["first"], ["__start__"]]]


def test_a_served_graph_passes_on_the_events_of_a_remote_one(server):
    url = f"{server.url}/langgraph"
    with get_sync_client(url=url, api_key=None) as client:
        stream = client.runs.stream(
            None,
            "relaying",
            input=GREETING,
            config={"configurable": {"url": url}},
            stream_mode=["values", "updates", "messages-tuple", "custom"],
            stream_subgraphs=True,
        )
        events = [(it.event.partition(":")[0], it.data) for it in stream]
    assert ("custom|relay", "speaking") in events, events
    tokens = [data[0]["content"] for event, data in events if event == "messages|relay"]
    assert "".join(tokens) == "Hello there"
    last = [data for event, data in events if event == "values"][-1]
    assert last["messages"][-1]["content"] == "Hello there"


def remotely(server, name, observe):
    """What is seen of a graph whose one node is the server's graph."""
    url = f"{server.url}/langgraph"

    async def run(graph):
        async with get_client(url=url, api_key=None) as remote.client:
            return await observe(graph, {"configurable": {"thread_id": str(uuid4())}})

    with get_sync_client(url=url, api_key=None) as client:
        remote = RemoteGraph(name, sync_client=client)
        return same_on_both(
            lambda: chain(MessagesState, remote=remote),
            lambda graph: asyncio.run(run(graph)),
            ignoring=["state"],  # A task's `state` doesn't lead to the other server.
        )


@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize("subgraphs", [True, False])
@pytest.mark.parametrize("name", ["speaking", "asking"])
def test_a_remote_graph_as_a_node(server, name, subgraphs, blocking):
    async def observe(graph, config):
        modes = ["values", "updates", "messages", "custom"]
        options = {"stream_mode": modes, "subgraphs": subgraphs}
        if blocking:
            events = list(graph.stream(GREETING, config, **options))
        else:
            events = [it async for it in graph.astream(GREETING, config, **options)]
        return events, graph.get_state(config)

    remotely(server, name, observe)


def test_a_remote_graph_pauses_a_run_whose_callback_events_are_read(server):
    async def observe(graph, config):
        async for _ in graph.astream_events(GREETING, config, version="v2"):
            pass
        return [it.value for it in graph.get_state(config).interrupts]

    assert remotely(server, "asking", observe) == ["ok?"]
