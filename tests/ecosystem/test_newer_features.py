"""What LangGraph has gained since its oldest supported version."""

import asyncio

import pytest
from langchain_core.tools import tool
from langgraph.callbacks import GraphCallbackHandler
from langgraph.errors import NodeError, NodeTimeoutError
from langgraph.graph import START, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt

from tests.ecosystem.agents import ADD, agent
from tests.ecosystem.comparing import GREETING, THREAD, Log, chain, converse, same_on_both
from tests.ecosystem.scripted import call, scripted


def test_a_timeout_is_retried_and_then_handled():
    async def stall(state):
        await asyncio.Event().wait()

    def handle(state, error: NodeError):
        return {"log": [error.node, isinstance(error.error, NodeTimeoutError)]}

    def build():
        retry = RetryPolicy(max_attempts=2, initial_interval=0, jitter=False)
        builder = StateGraph(Log)
        builder.add_node(stall, timeout=0.01, retry_policy=retry, error_handler=handle)
        return builder.add_edge(START, "stall").compile()

    seen = same_on_both(build, lambda graph: asyncio.run(graph.ainvoke({}, THREAD)))
    assert seen == {"log": ["stall", True]}


@pytest.mark.parametrize("blocking", [True, False])
def test_a_graphs_own_callbacks(blocking):
    def build():
        below = chain(ask=lambda _: {"log": [interrupt("ok?")]})
        return chain(below=below, last=lambda _: None, interrupt_before=["last"])

    def observe(graph):
        class Handler(GraphCallbackHandler):
            def on_interrupt(self, event):
                heard.append(event)

            on_resume = on_interrupt

        heard, config = [], THREAD | {"callbacks": [Handler()]}
        for input in ({}, Command(resume="yes"), None):
            graph.invoke(input, config) if blocking else asyncio.run(graph.ainvoke(input, config))
        return [(type(it).__name__, vars(it) | {"run_id": str(it.run_id)}) for it in heard]

    assert len(same_on_both(build, observe)) == 5


def delegating():
    clerk = agent(model=scripted(ADD, label="clerk"), name="clerk")

    @tool
    def delegate() -> str:
        """Have the clerk add."""
        return clerk.invoke(GREETING)["messages"][-1].text

    return agent(model=scripted(call("delegate")), tools=[delegate], name="boss")


@pytest.mark.parametrize("subgraphs", [True, False])
def test_an_agent_that_a_tool_calls(subgraphs):
    same_on_both(delegating, converse, GREETING, subgraphs=subgraphs)


def test_an_agents_tool_calls():
    def observe(graph):
        calls = graph.stream_events(GREETING, THREAD, version="v3").tool_calls
        return [(it.tool_name, list(it), it.output, it.completed) for it in calls]

    assert same_on_both(delegating, observe) == [("delegate", [], "Done: 3", True)]


@pytest.mark.parametrize("projection", ["messages", "tool_calls", "values"])
def test_an_agents_subagents(projection):
    def shown(item):
        if projection == "messages":
            return str(item.text)
        return item.tool_name if projection == "tool_calls" else item

    def observe(graph):
        return [
            (it.name, it.cause, list(map(shown, getattr(it, projection))), it.output, it.status)
            for it in graph.stream_events(GREETING, THREAD, version="v3").subagents
        ]

    # In such a run LangGraph has models reply in blocks, and the engine leaves them their own form.
    seen = same_on_both(delegating, observe, ignoring=("content", "response_metadata", "id"))
    assert seen[0][0] == "clerk"


def test_an_agents_subagents_in_an_async_run():
    async def observe(graph):
        run = await graph.astream_events(GREETING, THREAD, version="v3")
        return [
            (it.name, [await reply.text async for reply in it.messages])
            async for it in run.subagents
        ]

    assert same_on_both(delegating, lambda it: asyncio.run(observe(it))) == [
        ("clerk", ["", "Done: 3"])
    ]
