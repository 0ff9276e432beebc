"""A first graph. It streams its text as a model would, and needs no model."""

import asyncio
from collections.abc import AsyncIterator
from typing import NotRequired, TypedDict

from stepwire import START, StateGraph, stream_message


class State(TypedDict):
    topic: str
    draft: NotRequired[str]


async def compose(topic: str) -> AsyncIterator[str]:
    """Put your model's stream in place of this."""
    for word in f"Good news, everyone: {topic} is here.".split():
        await asyncio.sleep(0.05)
        yield f"{word} "


async def write(state: State) -> dict[str, str]:
    message = await stream_message(compose(state["topic"]))
    return {"draft": message["content"].strip()}


graph = StateGraph(State).add_node(write).add_edge(START, "write").compile()
