"""An embedder that counts words, and graphs that use the store, on both engines."""

import asyncio
import operator
from pathlib import Path
from typing import Annotated, TypedDict

import langgraph.channels
import langgraph.graph
import langgraph.types

import stepwire

WORDS = ("pizza", "bike", "tea")
PADDING = "Large values are stored as deltas, and borrowed by subgraphs. " * 20


def embed(texts):
    if Path("outage").exists() or any("poison" in text for text in texts):
        raise ConnectionError("The model is away.")
    if "short" in texts:
        return [[1.0]]
    return [[text.count(word) for word in WORDS] for text in texts]


async def embed_async(texts):
    await asyncio.sleep(0)
    return embed(texts)


def embed_backwards(texts):
    return [vector[::-1] for vector in embed(texts)]


class Call(TypedDict, total=False):
    method: str
    arguments: list
    options: dict
    result: object


def _answer(found):
    return {"result": [[it.key, it.score] for it in found] if isinstance(found, list) else None}


def _bound(state, runtime):
    namespace, *rest = state["arguments"]
    return getattr(runtime.store, state["method"])(tuple(namespace), *rest, **state["options"])


def blocking(state, runtime):
    return _answer(_bound(state, runtime))


async def awaiting(state, runtime):
    result = _bound(state, runtime)
    return _answer(await result if asyncio.iscoroutine(result) else result)


def line(builder, state, *nodes, **options):
    graph, last = builder(state), "__start__"
    for name, node in nodes:
        graph.add_node(name, node).add_edge(last, name)
        last = name
    return graph.compile(**options)


class Log(TypedDict):
    log: Annotated[list, operator.add]
    text: str


class Inner(TypedDict):
    text: str
    calls: Annotated[list, operator.add]


def nested(builder, interrupt):
    """A subgraph that remembers its calls, and then one that asks from two levels down."""

    def ask(state):
        return {"text": state["text"] + interrupt("Go on?")}

    def note(state):
        with Path("notes").open("a") as notes:
            notes.write("noted\n")
        return {"text": state["text"] + "."}

    counter = line(builder, Inner, ("count", lambda _: {"calls": [PADDING]}), checkpointer=True)
    asking = line(builder, Inner, ("note", note), ("ask", ask))
    return line(
        builder,
        Log,
        ("count", lambda _: {"log": [len(counter.invoke({"text": ""})["calls"])]}),
        ("outer", line(builder, Inner, ("inner", asking))),
        ("end", lambda state: {"log": [state["text"].removeprefix(PADDING)]}),
    )


def _extend(value, writes):
    return [*(value or ()), *(item for write in writes for item in write)]


class Deltas(TypedDict):
    log: Annotated[list, langgraph.channels.DeltaChannel(_extend, snapshot_frequency=5)]


_NATIVE, _HOSTED = stepwire.StateGraph, langgraph.graph.StateGraph
native_blocking = line(_NATIVE, Call, ("use", blocking))
native_awaiting = line(_NATIVE, Call, ("use", awaiting))
hosted_blocking = line(_HOSTED, Call, ("use", blocking))
hosted_awaiting = line(_HOSTED, Call, ("use", awaiting))
native_nested = nested(_NATIVE, stepwire.interrupt)
hosted_nested = nested(_HOSTED, langgraph.types.interrupt)
hosted_deltas = line(_HOSTED, Deltas, ("add", lambda state: {"log": [len(state["log"])]}))
