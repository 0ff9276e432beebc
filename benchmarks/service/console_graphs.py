"""The graphs that the console is timed on. Those of the other benchmarks serve where they can."""

import asyncio
from time import monotonic

from benchmarks.service.graphs import chat
from benchmarks.service.wide_graphs import (
    State,
    chain,
    events,
    five_steps,
    long_chain,
    loop,
    tokens,
)
from stepwire import START, Send, StateGraph, stream_message
from tests.console.graphs import tangle

__all__ = [
    "branching",
    "chat",
    "events",
    "five_steps",
    "long_chain",
    "loop",
    "paced",
    "sends",
    "tokens",
]


async def speak_in_time(state):
    """A hundred tokens every 10 ms."""

    async def words():
        began = monotonic()
        for number in range(state["count"]):
            if number % 100 == 0:
                await asyncio.sleep(began + number / 10_000 - monotonic())
            yield "word "

    await stream_message(words())


async def rest(state):
    pass


def scatter(state):
    return [Send("each", {}) for _ in range(state["count"])]


sends = (
    StateGraph(State)
    .add_node("each", chain(rest, rest).compile())
    .add_conditional_edges(START, scatter, ["each"])
)
branching = tangle(775)
paced = chain(speak_in_time)
