"""What a node's tasks, tools and subgraphs keep when they are not in its own code."""

import asyncio
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest

from stepwire import (
    Command,
    InMemorySaver,
    MessagesState,
    ToolNode,
    interrupt,
    push_ui_message,
    task,
    ui_message_reducer,
)
from tests.engine.chat_models import THREAD, chain


class Screen(TypedDict):
    messages: list
    ui: Annotated[list, ui_message_reducer]


def show(name: str):
    """Show a card."""
    return push_ui_message("card", {}, id=name)["id"]


def test_a_tasks_write_to_the_state_outlasts_a_pause():
    def node(state):
        return {"messages": [task(show)("a").result(), interrupt("ok?")]}

    graph = chain(node, state=Screen, checkpointer=InMemorySaver())
    graph.invoke({}, THREAD)
    result = graph.invoke(Command(resume="yes"), THREAD)
    assert (result["messages"], [it["id"] for it in result["ui"]]) == (["a", "yes"], ["a"])


def test_a_tools_write_to_the_state_is_not_its_result():
    calls = [{"type": "tool_call", "id": "1", "name": "show", "args": {"name": "a"}}]
    result = chain(ToolNode([show]), state=Screen).invoke({"messages": calls})
    assert (len(result["messages"]), [it["id"] for it in result["ui"]]) == (1, ["a"])


def ask(state):
    return {"messages": [("ai", interrupt("ok?"))]}


async def test_a_concurrent_subgraph_is_found_again_though_its_input_has_new_ids():
    messages = pytest.importorskip("langchain_core.messages")

    async def node(state):
        message = messages.HumanMessage("Hi", id=str(uuid4()))
        return (await asyncio.gather(chain(ask).ainvoke({"messages": [message]})))[0]

    graph = chain(node, state=MessagesState, checkpointer=InMemorySaver())
    await graph.ainvoke({"messages": []}, THREAD)
    assert "__interrupt__" not in await graph.ainvoke(Command(resume="yes"), THREAD)


async def test_code_that_langsmith_traces_is_in_program_order():
    @pytest.importorskip("langsmith").traceable
    async def traced():
        return interrupt(str(uuid4()))

    async def node(state):
        return {"messages": [("ai", await traced())]}

    graph = chain(node, checkpointer=InMemorySaver())
    await graph.ainvoke({"messages": []}, THREAD)
    assert "__interrupt__" not in await graph.ainvoke(Command(resume="yes"), THREAD)
