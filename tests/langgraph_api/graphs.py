"""Graphs for the clients' tests. FLAVOUR says what they are made of: `plain` dicts, `langchain`
messages, or those on `langgraph`'s own engine.

The chat echoes what it is told. A message "slow NAME" stops its reply after two tokens, until the
store has the item NAME under "gates", so that a test can act in the middle of a stream.
"""

import asyncio
import operator
import os
from functools import partial
from typing import Annotated, TypedDict

from stepwire import stream_message

FLAVOUR = os.environ.get("FLAVOUR", "plain")

if FLAVOUR == "langgraph":
    from langgraph.config import get_store, get_stream_writer
    from langgraph.graph import END, START, MessagesState, StateGraph
    from langgraph.types import interrupt
else:
    from stepwire import (
        END,
        START,
        MessagesState,
        StateGraph,
        get_store,
        get_stream_writer,
        interrupt,
    )

CALL = {"index": 0, "id": "call_1", "function": {"name": "refund", "arguments": '{"order":'}}


async def pass_gate(name):
    while not await get_store().aget(("gates",), name):
        await asyncio.sleep(0.02)


async def deltas(last):
    text = last.content
    if last.type == "tool":
        yield {"content": f"Refund: {text}"}
    elif text == "refund":
        yield {"tool_calls": [CALL]}
        yield {"tool_calls": [{"index": 0, "function": {"arguments": '"A1"}'}}]}
    else:
        for word in ("You ", "said: "):
            yield {"content": word}
        if text == "fail":
            raise ValueError("model exploded")
        if text.startswith("slow "):
            await pass_gate(text.removeprefix("slow "))
        yield {"content": text}


if FLAVOUR != "plain":
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessageChunk, ToolMessage
    from langchain_core.outputs import ChatGenerationChunk

    class Echo(BaseChatModel):
        _llm_type = "echo"

        def _generate(self, *_, **__):
            raise NotImplementedError

        def _should_stream(self, **_):
            return True

        async def _astream(self, messages, *_, **__):
            async for delta in deltas(messages[-1]):
                calls = [
                    {
                        "index": 0,
                        "id": call.get("id"),
                        "name": call["function"].get("name"),
                        "args": call["function"]["arguments"],
                    }
                    for call in delta.get("tool_calls", ())
                ]
                chunk = AIMessageChunk(delta.get("content", ""), tool_call_chunks=calls)
                yield ChatGenerationChunk(message=chunk)

    reply_to, tool_result = Echo().ainvoke, ToolMessage
else:
    tool_result = partial(dict, role="tool")

    def reply_to(messages):
        return stream_message(deltas(messages[-1]))


class Chat(MessagesState):
    turns: Annotated[int, operator.add]


async def agent(state):
    return {"messages": [await reply_to(state["messages"])]}


async def refund(state):
    (call,) = state["messages"][-1].tool_calls
    answer = interrupt({"approve": call["args"]})
    result = tool_result(content=str(answer), tool_call_id=call["id"], name="refund")
    return {"messages": [result]}


async def count(_):
    get_stream_writer()({"counted": True})
    return {"turns": 1}


chat = StateGraph(Chat).add_node(agent).add_node(refund).add_node(count)
chat.add_edge(START, "agent").add_edge("refund", "agent").add_edge("count", END)
chat.add_conditional_edges(
    "agent",
    lambda state: "refund" if state["messages"][-1].tool_calls else "count",
    ["refund", "count"],
)

desk = StateGraph(Chat).add_node("inner", chat.compile()).add_edge(START, "inner")


async def second_voice(_):
    async def words():
        yield "Me "
        await asyncio.sleep(0)
        yield "too"

    return {"messages": [await stream_message(words())]}


duet = StateGraph(MessagesState).add_node(agent).add_node(second_voice)
duet.add_edge(START, "agent").add_edge(START, "second_voice")


class Form(TypedDict, total=False):
    answers: Annotated[list, operator.add]
    gate: str
    notes: list


async def ask_twice(_):
    return {"answers": [interrupt("read?"), interrupt("delete?")]}


async def linger(state):
    if "gate" in state:
        await pass_gate(state["gate"])


form = StateGraph(Form).add_node(ask_twice).add_node(linger)
form.add_edge(START, "ask_twice").add_edge(START, "linger")


class Mirror(TypedDict, total=False):
    seen: dict
    notes: list


async def look(_, config, runtime):
    item = await runtime.store.aget(("users", "u1"), "note")
    await runtime.store.aput(("users", "u1"), "visit", {"by": "node"})
    seen = {
        "model": config["configurable"].get("model"),
        "context": runtime.context,
        "tags": config.get("tags"),
        "note": item and item.value,
    }
    return {"seen": seen}


mirror = StateGraph(Mirror).add_node(look).add_edge(START, "look")
