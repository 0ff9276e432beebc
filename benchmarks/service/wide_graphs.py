"""Graphs of unusual sizes, for Stepwire alone."""

from typing import TypedDict

from stepwire import START, StateGraph, interrupt, stream_message


class State(TypedDict, total=False):
    count: int
    until: int
    text: str


async def add_one(state):
    return {"count": state["count"] + 1}


def add_one_blocking(state):
    return {"count": state["count"] + 1}


async def emit(state, writer):
    for number in range(state["count"]):
        writer({"number": number})


async def speak(state):
    return {"text": stream_message("word " for _ in range(state["count"]))["content"]}


async def ask(state):
    return {"text": interrupt("Go on?")}


async def remember(state, store):
    for number in range(state["count"]):
        await store.aput(("notes",), str(number), {"number": number})
        assert (await store.aget(("notes",), str(number))).value == {"number": number}


def chain(*nodes):
    named = [(f"node_{index}", node) for index, node in enumerate(nodes)]
    return StateGraph(State).add_sequence(named).add_edge(START, "node_0")


five_steps = chain(*[add_one] * 5)
five_sync_steps = chain(*[add_one_blocking] * 5)
long_chain = chain(*[add_one] * 1000)
loop = chain(add_one).add_conditional_edges(
    "node_0", lambda state: "node_0" if state["count"] < state["until"] else "__end__"
)
events = chain(emit)
tokens = chain(speak)
question = chain(ask)
memory = chain(remember)
