"""New input on a stopped thread. tests/service/test_stopped_threads.py has the rest."""

from typing import Any

import pytest
from pydantic import BaseModel

from stepwire import InMemorySaver, InMemoryStore, RunControl, ServerInfo
from stepwire_server.graphs.loading import serve_graph
from stepwire_server.graphs.served import GraphStorage, Invocation


class CountingSaver(InMemorySaver):
    def __init__(self):
        super().__init__()
        self.checkpoints_per_save = []

    def save(self, thread_id, records):
        self.checkpoints_per_save.append(sum(not record.task_id for record in records))
        return super().save(thread_id, records)


class State(BaseModel):
    given: Any = None
    count: int = 0


async def stopped_with(count):
    """Returns a saver, and a function that gives its thread new input."""
    lg, types = pytest.importorskip("langgraph.graph"), pytest.importorskip("langgraph.types")
    builder = lg.StateGraph(State).add_node("done", lambda state: {"count": count})
    builder.add_node("asks", lambda state: types.interrupt("?")).add_node("next", lambda _: None)
    builder.add_conditional_edges(lg.START, lambda state: state.given)
    graph, saver = await serve_graph("g", builder), CountingSaver()

    async def run(*nodes):
        invocation = Invocation(
            input={"given": list(nodes)},
            listeners=[],
            control=RunControl(),
            server_info=ServerInfo("g", "g"),
            context=None,
            durability="sync",
            interrupt_before=None,
            interrupt_after=None,
            recovering=False,
        )
        config = {"configurable": {"thread_id": "t"}}
        return (await graph.run(GraphStorage(saver, InMemoryStore(), config), invocation)).values

    await run("done", "asks")
    return saver, run


async def test_what_is_kept_is_stored_in_one_write_with_the_input():
    saver, run = await stopped_with(1)
    saver.checkpoints_per_save.clear()
    assert (await run("next"))["count"] == 1
    assert saver.checkpoints_per_save[0] == 2


async def test_a_result_that_the_model_refuses_is_not_kept():
    _, run = await stopped_with("many")
    assert "count" not in await run("next")


def test_an_agent_goes_on_after_an_abandoned_approval(agent_server, llm):
    asked = agent_server.run("agent", {"messages": 'call send_message {"to": "Bo"}'})
    agent_server.run("agent", {"messages": "Never mind"}, thread_id=asked["thread_id"])
    sent = llm.requests[-1]["messages"]
    assert [message["role"] for message in sent] == ["user", "assistant", "tool", "user"]
    assert sent[2]["tool_call_id"] == sent[1]["tool_calls"][0]["id"]
    assert not (agent_server.folder / "sent").exists()
