"""Graphs for the console's tests. A node at a gate waits until a run of `open` names that gate."""

import asyncio
import operator
from collections import defaultdict
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict

from pydantic import BaseModel

from stepwire import (
    END,
    START,
    MessagesState,
    Runtime,
    StateGraph,
    StreamWriter,
    interrupt,
    stream_message,
)

MARKUP = '<img src=x onerror=alert(1)><b>bold &amp; "quoted"'

_GATES = defaultdict(asyncio.Event)


class State(TypedDict, total=False):
    gate: str
    count: int
    text: str
    log: Annotated[list[Any], operator.add]


def line(*nodes, state=State):
    return StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0].__name__)


def logging(name):
    async def node(state):
        return {"log": [name]}

    node.__name__ = name
    return node


async def open_gate(state):
    _GATES[state["gate"]].set()


async def slow(state):
    await _GATES[state["gate"]].wait()
    return {"log": ["slow"]}


opener = line(open_gate)

gated = (
    line(logging("first"), slow)
    .add_node(logging("quick"))
    .add_node(logging("last"))
    .add_edge("first", "quick")
    .add_edge(["slow", "quick"], "last")
)


async def speak(state):
    async def tokens():
        yield "Hello, "
        yield "dear "
        await _GATES[state["messages"][0]["content"]].wait()
        yield "reader."

    return {"messages": [await stream_message(tokens())]}


talker = line(speak, state=MessagesState)


async def call_tool(state):
    named = {"index": 0, "id": "1", "function": {"name": "find", "arguments": '{"q":'}}
    rest = {"index": 0, "function": {"arguments": '"tea"}'}}
    call = stream_message(["Looking.", {"tool_calls": [named]}, {"tool_calls": [rest]}])
    return {"messages": [call]}


caller = line(call_tool, state=MessagesState)


async def pour(state, writer: StreamWriter):
    async def tokens():
        await _GATES[state["gate"]].wait()
        for number in range(state["count"]):
            writer({"number": number})
            yield f"word{number} "
            if number % 100 == 0:
                await asyncio.sleep(0)

    await stream_message(tokens())


flood = line(pour)


async def fetch(state):
    if not _GATES[state["gate"]].is_set():
        raise ValueError(state.get("text", "No such city."))
    return {"log": ["fetch"]}


failing = line(logging("first"), fetch)


def asking(name):
    async def node(state):
        return {"log": [[name, interrupt(state.get("text", f"{name}?"))]]}

    node.__name__ = name
    return node


two_questions = line(asking("left")).add_node(asking("right")).add_edge(START, "right")


async def echo(state, writer: StreamWriter):
    writer({state["text"]: state["text"]})
    stream_message(state["text"])
    return {"log": [{state["text"]: interrupt(state["text"]), "__proto__": "kept"}]}


markup = (
    StateGraph(State)
    .add_node(MARKUP, echo)
    .add_node(fetch)
    .add_edge(START, MARKUP)
    .add_conditional_edges(MARKUP, lambda state: "<i>label", {"<i>label": "fetch"})
)


class Address(BaseModel):
    city: str = "Oslo"


class Order(BaseModel):
    item: str
    quantity: int = 1
    price: float | None = None
    urgent: bool = False
    size: Literal["small", "large"] = "small"
    tags: list[str] = []
    address: Address | None = None
    extra: dict[str, Any] = {}
    shop: str = ""


@dataclass
class Shop:
    name: str = "none"


async def take(state, runtime: Runtime[Shop]):
    return {"shop": runtime.context.name if runtime.context else ""}


order = StateGraph(Order, context_schema=Shop).add_node(take).add_edge(START, "take")


def tangle(size):
    """Forks, joins, skips, cycles, loops and nested subgraphs, of which a run takes the spine."""
    inner = line(logging("a"), logging("b")).compile()
    outer = line(logging("before")).add_node("inner", inner).add_edge("before", "inner").compile()
    graph = StateGraph(State).add_edge(START, "n0")
    for number in range(size):
        name, onward = f"n{number}", f"n{number + 1}" if number + 1 < size else END
        graph.add_node(name, outer if number % 50 == 3 else logging(name))
        exits = {"on": onward}
        if number % 4 == 1:
            graph.add_node(logging(f"side{number}")).add_edge(f"side{number}", onward)
            exits["aside"] = f"side{number}"
        if number % 7 == 6:
            exits["retry"] = f"n{number - 4}"
        if number % 9 == 4:
            exits["again"] = name
        if number % 5 == 2:
            exits["stop"] = END
        graph.add_conditional_edges(name, lambda state: "on", exits)
    return graph


small_tangle = tangle(8)
large_tangle = tangle(300)
