import asyncio
import operator
from pathlib import Path
from typing import Annotated, Any, TypedDict

from stepwire import START, StateGraph, interrupt, stream_message


class State(TypedDict, total=False):
    value: Any
    log: Annotated[list, operator.add]


def chain(*nodes):
    return StateGraph(State).add_sequence(nodes).add_edge(START, nodes[0].__name__)


async def repeat(state, writer):
    writer(state["value"])
    return {"log": [state["value"]]}


async def question(state):
    return {"log": [interrupt("Go on?")]}


async def count(state, writer):
    for number in range(state["value"]):
        writer(number)


async def before(state, writer):
    writer("before")


async def hold(state, writer):
    writer("holding")
    while not Path(state["value"]).exists():
        await asyncio.sleep(0.01)


async def after(state, writer):
    writer("after")


async def speak(state):
    stream_message(state["value"])


async def explode(state):
    raise ValueError("No such city.")


echo = chain(repeat)
ask = chain(question)
nested = StateGraph(State).add_node("inner", ask.compile()).add_edge(START, "inner")
flood = chain(count)
held = chain(before, hold, after)
talk = chain(speak)
fail = chain(explode)
