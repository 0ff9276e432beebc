"""The cluster benchmark's graph: five steps that each wait, as for a model."""

import asyncio
from typing import TypedDict

from stepwire import START, StateGraph

STEPS = 5


class Waiting(TypedDict):
    seconds: float
    count: int


async def wait(state):
    await asyncio.sleep(state["seconds"] / STEPS)
    return {"count": state["count"] + 1}


nodes = [(f"node_{index}", wait) for index in range(STEPS)]
waiting = StateGraph(Waiting).add_sequence(nodes).add_edge(START, "node_0").compile()
