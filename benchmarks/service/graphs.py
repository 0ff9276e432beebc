"""The graphs that every server runs. Only the import line differs."""

import asyncio
import os
import random
import time
from typing import TypedDict

if os.environ.get("BENCHMARK_ENGINE") == "langgraph":
    from langgraph.config import get_stream_writer
    from langgraph.graph import START, MessagesState, StateGraph
else:
    from stepwire import START, MessagesState, StateGraph, get_stream_writer

MESSAGE_CHARACTERS = 400

_letters = random.Random(0)
_WORDS = [
    "".join(_letters.choices("eeeettaaooiinnsshhrrdlcumwfgypb", k=_letters.randint(2, 9)))
    for _ in range(5000)
]


def prose(seed):
    """Made-up words, which compress no better than English does."""
    return " ".join(random.Random(seed).choices(_WORDS, k=120))[:MESSAGE_CHARACTERS]


class Count(TypedDict):
    count: int


async def add_one(state):
    return {"count": state["count"] + 1}


async def emit(state):
    write = get_stream_writer()
    for number in range(state["count"]):
        write({"number": number})


async def reply(state):
    return {"messages": [{"role": "assistant", "content": prose(-len(state["messages"]))}]}


async def speak(state):
    """Twenty tokens a second, each with the time at which it was due."""
    write, due = get_stream_writer(), time.time()
    for _ in range(state["count"]):
        due += 0.05
        await asyncio.sleep(due - time.time())
        write({"token": "word ", "due": due})


def add_up(state):
    total = 0
    for number in range(state["count"]):
        total += number
    return {"count": total}


async def hold_the_loop(state):
    time.sleep(state["count"])


def chain(schema, *nodes):
    named = [(f"node_{index}", node) for index, node in enumerate(nodes)]
    return StateGraph(schema).add_sequence(named).add_edge(START, "node_0").compile()


five_steps = chain(Count, *[add_one] * 5)
events = chain(Count, emit)
chat = chain(MessagesState, reply)
tokens = chain(Count, speak)
compute = chain(Count, add_up)
block = chain(Count, hold_the_loop)
