"""The libraries' agents give the same events and history converted as on LangGraph's loop."""

import asyncio

import pytest
from langchain.agents import middleware

from tests.ecosystem.agents import AGENTS, MIDDLEWARE
from tests.ecosystem.comparing import GREETING, THREAD, converse, same_on_both

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

# A time, a process, and how LangGraph stores a `DeltaChannel`.
UNSTEADY = ("modified_at", "shell_session_resources", "counters_since_delta_snapshot")
WAYS = {
    "async": {},
    "async with subgraphs": {"subgraphs": True},
    "blocking with subgraphs": {"subgraphs": True, "blocking": True},
}
# MCP tools are async, and each call starts a process.
CASES = [(name, way) for name in AGENTS for way in WAYS if name != "mcp" or way == "async"]


def test_each_middleware_has_an_agent():
    shipped = {name for name in middleware.__all__ if name.endswith("Middleware")}
    assert shipped - {"AgentMiddleware"} <= MIDDLEWARE.keys()


@pytest.mark.parametrize(("name", "way"), CASES)
def test_agent(name, way):
    seen = same_on_both(AGENTS[name], converse, GREETING, ignoring=UNSTEADY, **WAYS[way])
    assert len(seen["runs"]) > 1


@pytest.mark.parametrize("name", ["react", "TodoListMiddleware", "deep_subagent"])
def test_callback_events(name):
    async def read(graph):
        events = graph.astream_events(GREETING, THREAD, version="v2")
        # To the engine a pause is no error, so the spans that it cuts short end in other ways.
        return [(it["event"], it["name"]) async for it in events if it["event"].endswith("start")]

    same_on_both(AGENTS[name], lambda graph: asyncio.run(read(graph)))
