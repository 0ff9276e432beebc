"""The workloads. Each is built from the same code on either engine, and its nodes do no work."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, TypedDict

from pydantic import BaseModel


class Count(TypedDict):
    n: int


class Items(TypedDict):
    n: int
    items: Annotated[list, operator.add]


class Profile(BaseModel):
    name: str
    tags: list[str]


class Model(BaseModel):
    n: int
    profile: Profile
    scores: dict[str, float]


WIDE_KEYS = [f"key{index}" for index in range(100)]
Wide = TypedDict("Wide", {"n": int} | dict.fromkeys(WIDE_KEYS, str))


@dataclass(frozen=True)
class Workload:
    builder: Any
    input: Any
    stream_mode: str | None = None
    """With a mode, the graph is streamed and its events are the result."""
    turns: int = 1
    """How many times it is called on one thread."""


@dataclass(frozen=True)
class Kit:
    """An engine, and whether nodes and routers are async on it."""

    engine: Any
    is_async: bool

    def node(self, function: Callable) -> Callable:
        async def as_coroutine(state):
            return function(state)

        return as_coroutine if self.is_async else function

    def chain(self, schema: type, nodes: list) -> Any:
        builder = self.engine.StateGraph(schema)
        names = [f"node{index}" for index in range(len(nodes))]
        for name, node in zip(names, nodes, strict=True):
            builder.add_node(name, node)
        for start, end in pairwise(["__start__", *names]):
            builder.add_edge(start, end)
        return builder

    def loop(self, schema: type, step: Callable, is_done: Callable) -> Any:
        router = self.node(lambda state: "__end__" if is_done(state) else "node0")
        return self.chain(schema, [self.node(step)]).add_conditional_edges("node0", router)


def increment(state):
    return {"n": state["n"] + 1}


def tiny_call(kit):
    return Workload(kit.chain(Count, [kit.node(increment)]), {"n": 0})


def long_chain(kit):
    return Workload(kit.chain(Count, [kit.node(increment)] * 100), {"n": 0})


def cycle(kit):
    return Workload(kit.loop(Count, increment, lambda state: state["n"] == 200), {"n": 0})


def parallel_nodes(kit):
    builder = kit.engine.StateGraph(Items).add_node("join", kit.node(increment))
    names = [f"branch{index}" for index in range(50)]
    for name in names:
        builder.add_node(name, kit.node(lambda state, name=name: {"items": [name]}))
        builder.add_edge("__start__", name)
    return Workload(builder.add_edge(names, "join"), {"n": 0})


def sends(kit, width=500):
    def spread(state):
        return [kit.engine.Send("work", {"n": n}) for n in range(width)]

    builder = kit.engine.StateGraph(Items)
    builder.add_node("work", kit.node(lambda state: {"items": [state["n"]]}))
    return Workload(builder.add_conditional_edges("__start__", kit.node(spread)), {"n": 0})


def subgraphs(kit):
    inner = kit.chain(Count, [kit.node(increment)] * 3).compile()
    return Workload(kit.chain(Count, [inner] * 10), {"n": 0})


def wide_state(kit):
    input = {"n": 0} | {key: f"the value of {key}" for key in WIDE_KEYS}
    return Workload(kit.loop(Wide, increment, lambda state: state["n"] == 50), input)


def pydantic_state(kit):
    input = {"n": 0, "profile": {"name": "Ada", "tags": ["a", "b"]}, "scores": {"x": 0.5}}
    builder = kit.loop(Model, lambda state: {"n": state.n + 1}, lambda state: state.n == 100)
    return Workload(builder, input)


def growing_history(kit):
    def speak(state):
        return increment(state) | {"items": [{"role": "assistant", "content": "word " * 40}]}

    return Workload(kit.loop(Items, speak, lambda state: state["n"] == 200), {"n": 0})


def growing_messages(kit):
    def speak(state):
        return {"messages": [("ai", "word " * 40)]}

    builder = kit.loop(kit.engine.MessagesState, speak, lambda state: len(state["messages"]) == 200)
    return Workload(builder, {"messages": []})


def chat(kit):
    def reply(state):
        return {"messages": [{"role": "assistant", "content": "word " * 40}]}

    builder = kit.chain(kit.engine.MessagesState, [kit.node(reply)])
    return Workload(builder, {"messages": [{"role": "user", "content": "Go on."}]}, turns=30)


def streamed_updates(kit):
    return Workload(cycle(kit).builder, {"n": 0}, stream_mode="updates")


def event_flood(kit):
    def flood(state):
        write = kit.engine.get_stream_writer()
        for n in range(5000):
            write(n)

    return Workload(kit.chain(Count, [kit.node(flood)]), {"n": 0}, stream_mode="custom")


CASES = {
    "One node": tiny_call,
    "Chain of 100": long_chain,
    "Cycle of 200": cycle,
    "50 parallel nodes": parallel_nodes,
    "500 Sends": sends,
    "10 subgraphs": subgraphs,
    "State of 100 keys": wide_state,
    "Pydantic state": pydantic_state,
    "History of 200 dicts": growing_history,
    "200 LangChain messages": growing_messages,
    "Chat of 30 turns": chat,
    "200 streamed updates": streamed_updates,
    "5,000 custom events": event_flood,
}
